#include "lib/engine/locations.h"

#include <cstdlib>

#include "lib/engine/drop_in.h"

namespace jobhook::engine {
namespace {

std::string or_site(const std::string& config_home) { return config_home.empty() ? "/etc" : config_home; }

}  // namespace

std::string config_home(const sys::User& user) {
  if (user.is_root()) return "";
  const auto variable = [](const char* name, const std::string& otherwise) -> std::string {
    const char* value = std::getenv(name);
    return value != nullptr && *value == '/' ? value : otherwise;
  };
  return variable("XDG_CONFIG_HOME", variable("HOME", user.home) + "/.config");
}

std::string containerd_file(const std::string& config_home) {
  return or_site(config_home) + "/containerd/config.toml";
}

std::string docker_file(const std::string& config_home) {
  return or_site(config_home) + "/docker/daemon.json";
}

std::string docker_unit_file(const std::string& config_home) {
  return or_site(config_home) + (config_home.empty() ? "/systemd/system" : "/systemd/user") +
         "/docker.service.d/jobhook.conf";
}

std::string crio_file(const std::string& config_home) {
  return or_site(config_home) + "/crio/crio.conf.d/" + kDropInName;
}

}  // namespace jobhook::engine
