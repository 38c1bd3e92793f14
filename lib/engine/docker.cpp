#include "lib/engine/docker.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>

#include "lib/engine/drop_in.h"
#include "lib/engine/toml.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/json.h"
#include "lib/sys/text.h"

namespace jobhook::engine {
namespace {

// dockerd refuses unknown keys, so the default that was replaced is remembered in the new runtime's name:
// "jobhook-crun", or plain "jobhook" where none was set.
constexpr std::string_view kDockerName = "jobhook";
constexpr std::string_view kDockerPrefix = "jobhook-";
// The one shim of containerd's that runs a program with runc's command line.
constexpr std::string_view kRuncShim = "io.containerd.runc.v2";

// daemon.json, with its keys kept in their order.
class DaemonFile {
 public:
  explicit DaemonFile(std::string file) : file_{std::move(file)}, text_{read_engine_file(file_)} {
    if (!text_ || sys::trim(*text_).empty()) return;
    original_ = sys::parse_json(*text_, file_);
    const Json runtimes = original_.is_object() ? original_.value("runtimes", Json::object()) : Json{};
    if (!runtimes.is_object() || !std::ranges::all_of(runtimes, &Json::is_object)) {
      sys::refuse("{}, its \"runtimes\" and each of them must be JSON objects; correct it and try again",
                  file_);
    }
    edited_ = nlohmann::ordered_json::parse(*text_);
  }

  [[nodiscard]] std::string default_name() const { return string_at(original_, {"default-runtime"}, file_); }

  [[nodiscard]] std::string program_of(const std::string& name) const {
    std::string program = string_at(original_, {"runtimes", name, "path"}, file_);
    if (program.empty()) program = string_at(original_, {"runtimes", name, "options", "BinaryName"}, file_);
    if (!program.empty()) return program;
    return name.empty() || shim_of(name) == kRuncShim ? "runc" : name;
  }

  void add_wrapper(const Wrapper& wrapper) {
    std::string name = default_name();
    const std::string shim = shim_of(name);
    const bool is_installed = Wrapper::is_named_by(program_of(name));
    if (!shim.empty() && shim != kRuncShim) {
      sys::refuse(
          "{}: the default runtime is of type {}, which calls no runc; {}make runc or crun the default",
          file_, sys::quote(shim), is_installed ? "run `jobhook uninstall docker`, and " : "");
    }
    const bool has_type = !type_of(name).empty();
    if (!is_installed) {
      wrapper.check_replaces(program_of(name), file_);
      name = add_copy_of(name);
    }
    auto& entry = edited_["runtimes"][name];
    if (has_type) {
      // dockerd does not start with a runtime that has both a type and a path.
      entry.erase("path");
      entry["options"]["BinaryName"] = wrapper.path;
    } else {
      entry["path"] = wrapper.path;
    }
    edited_["default-runtime"] = name;
  }

  void remove_wrapper() {
    const Json runtimes = value_at(original_, {"runtimes"});
    for (const auto& [name, entry] : runtimes.items()) {
      if (!Wrapper::is_named_by(program_of(name))) continue;
      edited_["runtimes"].erase(name);
      if (edited_["runtimes"].empty()) edited_.erase("runtimes");
      if (name != default_name()) continue;
      if (name.starts_with(kDockerPrefix)) {
        edited_["default-runtime"] = name.substr(kDockerPrefix.size());
      } else {
        edited_.erase("default-runtime");
      }
    }
  }

  void save(Plan& plan) const {
    if (sys::parse_json(edited_.dump(), file_) == original_) return;
    const std::string old = text_.value_or("");
    const auto old_lines = split_lines(old);
    const std::string second = old_lines.size() > 1 ? old_lines[1] : "";
    const size_t indent = second.find_first_not_of(" \t");
    const bool is_indented = indent != 0 && indent != std::string::npos;
    std::string text;
    for (const std::string& line : split_lines(
             is_indented ? edited_.dump(static_cast<int>(indent), second.front()) : edited_.dump(2))) {
      text.append(line).append(sys::contains(old, "\r\n") ? "\r\n" : "\n");
    }
    plan.put(file_, edited_.empty() ? FileText{} : text);
  }

 private:
  [[nodiscard]] bool is_listed(const std::string& name) const {
    return !value_at(original_, {"runtimes", name}).is_null();
  }

  [[nodiscard]] std::string type_of(const std::string& name) const {
    if (const Json options = value_at(original_, {"runtimes", name, "options"});
        !options.is_null() && !options.is_object()) {
      sys::refuse("{}: a runtime's \"options\" must be a JSON object; correct it and try again", file_);
    }
    return string_at(original_, {"runtimes", name, "runtimeType"}, file_);
  }

  // Empty for a runtime that is given by its path. A shim's own name, which has dots, needs no entry.
  [[nodiscard]] std::string shim_of(const std::string& name) const {
    return !is_listed(name) && sys::contains(name, ".") ? name : type_of(name);
  }

  // The replaced runtime's arguments and options still apply. Returns the copy's name.
  std::string add_copy_of(const std::string& replaced) {
    std::string name = replaced.empty() ? std::string{kDockerName} : std::string{kDockerPrefix} + replaced;
    if (is_listed(name) && !Wrapper::is_named_by(program_of(name)))
      sys::refuse("{} has a runtime {} that is not jobhook's; give it another name", file_, sys::quote(name));
    auto entry = is_listed(replaced) ? edited_["runtimes"][replaced] : nlohmann::ordered_json::object();
    edited_["runtimes"][name] = std::move(entry);
    return name;
  }

  std::string file_;
  FileText text_;
  Json original_ = Json::object();
  nlohmann::ordered_json edited_ = nlohmann::ordered_json::object();
};

}  // namespace

Plan install_docker(const std::string& file, const Wrapper& wrapper) {
  Plan plan{.notes = {"Reload dockerd to use it for new containers, then check it with `jobhook doctor`."}};
  DaemonFile daemon{file};
  daemon.add_wrapper(wrapper);
  daemon.save(plan);
  return plan;
}

Plan uninstall_docker(const std::string& file) {
  // A reload keeps the old value of any key that the file no longer has.
  Plan plan{.notes = {"Restart dockerd: a reload is not enough. Keep jobhook-runtime until then.",
                      "Containers made since the install name jobhook's runtime, so make them anew."}};
  DaemonFile daemon{file};
  daemon.remove_wrapper();
  daemon.save(plan);
  return plan;
}

void wrap_build_steps(Plan& plan, const std::string& unit_file, const Wrapper& wrapper) {
  const std::string setting = fmt::format("{}={}", kStepRuntimeVariable, wrapper.path);
  if (unit_file.empty()) {
    plan.notes.push_back(
        fmt::format("To hold BuildKit's builds too, restart it with {} in its environment.", setting));
    return;
  }
  std::string quoted;  // systemd expands a single '%'.
  for (const char c : sys::to_text(setting)) quoted.append(c == '%' ? 2 : 1, c);
  put_drop_in(plan, unit_file, DropIn::kAppends, fmt::format("[Service]\nEnvironment={}\n", quoted));
  plan.notes.push_back(
      fmt::format("To hold BuildKit's builds too, run `systemctl {0}daemon-reload` and `systemctl "
                  "{0}restart docker`, which stops its containers.",
                  unit_file.starts_with("/etc/") ? "" : "--user "));
  plan.notes.push_back(
      fmt::format("A dockerd that systemd does not start needs {} in its environment.", setting));
}

void unwrap_build_steps(Plan& plan, const std::string& unit_file) {
  if (unit_file.empty() || !read_engine_file(unit_file)) return;
  remove_drop_in(plan, unit_file);
  plan.spent_directories.push_back(sys::parent_of(unit_file));
  plan.notes.emplace_back("Have systemd read its files again before that, with `systemctl daemon-reload`.");
}

DockerRuntime docker_runtime(const std::string& file) {
  const DaemonFile daemon{file};
  return {daemon.default_name(), daemon.program_of(daemon.default_name())};
}

DockerInfo parse_docker_info(const std::string& text, const DockerRuntime& by_file) {
  const std::string subject = "what `docker info` printed";
  const Json info = sys::parse_json(text, subject);
  if (const Json errors = value_at(info, {"ServerErrors"}); errors.is_array() && !errors.empty())
    sys::fail("{}", errors.front().is_string() ? errors.front().get<std::string>() : errors.dump());
  const std::string name = string_at(info, {"DefaultRuntime"}, subject);
  if (name.empty()) sys::fail("what answers `docker info` is not a dockerd");
  std::string program = string_at(info, {"Runtimes", name, "path"}, subject);
  if (program.empty()) program = name == by_file.name ? by_file.program : name;
  return {.host = string_at(info, {"Name"}, subject),
          .version = string_at(info, {"ServerVersion"}, subject),
          .is_rootless = sys::has(value_at(info, {"SecurityOptions"}), "name=rootless"),
          .runtime = {name, program}};
}

}  // namespace jobhook::engine
