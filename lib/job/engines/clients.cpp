#include "lib/job/engines/clients.h"

#include <unistd.h>
#include <cstdlib>
#include "lib/sys/file.h"
#include "lib/sys/json.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::job {
namespace {

std::string setting_in(const std::string& file, const char* pointer) {
  const Json json = sys::parse_state(sys::read_kernel_file(file).value_or("")).value_or(Json{});
  const Json::json_pointer where{pointer};
  return json.contains(where) && json[where].is_string() ? json[where].get<std::string>() : "";
}

}  // namespace

std::string docker_folder() {
  return sys::environment_variable("DOCKER_CONFIG", sys::environment_variable("HOME") + "/.docker");
}

std::optional<std::string> docker_context() {
  if (!sys::environment_variable(kDockerHost).empty()) return std::nullopt;
  std::string context = sys::environment_variable("DOCKER_CONTEXT");
  if (context.empty()) context = setting_in(docker_folder() + "/config.json", "/currentContext");
  return context.empty() || context == "default" ? std::nullopt : std::optional{context};
}

std::string docker_address() {
  if (std::string host = sys::environment_variable(kDockerHost); !host.empty()) return host;
  if (const auto context = docker_context()) {
    const std::string folder = docker_folder();
    for (const sys::DirectoryEntry& entry : sys::list_directory(folder + "/contexts/meta")) {
      const std::string file = folder + "/contexts/meta/" + entry.name + "/meta.json";
      if (setting_in(file, "/Name") == context) return setting_in(file, "/Endpoints/docker/Host");
    }
    return "";
  }
  // Testcontainers looks for a rootless daemon next.
  const std::string usual = socket_at(kUsualAddress).value();
  const std::string session = sys::environment_variable("XDG_RUNTIME_DIR");
  return std::string{kUnixScheme} +
         (sys::exists(usual) || session.empty() ? usual : session + "/docker.sock");
}

std::vector<std::pair<const char*, std::string>> client_addresses() {
  std::vector<std::pair<const char*, std::string>> addresses{{kDockerHost, docker_address()}};
  if (const char* podmans = std::getenv(kContainerHost)) addresses.emplace_back(kContainerHost, podmans);
  return addresses;
}

std::optional<std::string> socket_at(std::string_view address) {
  address = sys::trim(address);
  if (!address.starts_with("unix:")) return std::nullopt;
  return std::string{address.substr(address.starts_with(kUnixScheme) ? kUnixScheme.size() : 5)};
}

bool is_closed_to_user(std::string_view address) {
  const auto path = socket_at(address);
  return path && ::access(path->c_str(), W_OK) != 0 && errno == EACCES;
}

}  // namespace jobhook::job
