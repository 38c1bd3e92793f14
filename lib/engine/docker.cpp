#include "lib/engine/toml.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::engine {
namespace {

// dockerd refuses unknown keys, so the default that was replaced is remembered in the new runtime's name:
// "jobhook-crun", or plain "jobhook" where none was set.
constexpr std::string_view kDockerName = "jobhook";
constexpr std::string_view kDockerPrefix = "jobhook-";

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
    std::string path = string_at(original_, {"runtimes", name, "path"}, file_);
    if (!path.empty()) return path;
    return name == "io.containerd.runc.v2" ? "runc" : name;
  }

  void add_wrapper(const Wrapper& wrapper) {
    std::string name = default_name();
    if (!Wrapper::is_named_by(program_of(name))) {
      wrapper.check_replaces(name.empty() ? "runc" : program_of(name), file_);
      const std::string replaced = name;
      name = replaced.empty() ? std::string{kDockerName} : std::string{kDockerPrefix} + replaced;
      // The replaced runtime's arguments still apply.
      if (original_.contains("runtimes") && original_.at("runtimes").contains(replaced)) {
        auto entry = edited_["runtimes"][replaced];
        edited_["runtimes"][name] = std::move(entry);
      }
    }
    edited_["runtimes"][name]["path"] = wrapper.path;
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
  std::string file_;
  FileText text_;
  Json original_ = Json::object();
  nlohmann::ordered_json edited_ = nlohmann::ordered_json::object();
};

}  // namespace

Plan install_docker(const std::string& file, const Wrapper& wrapper) {
  Plan plan{.notes = {"Reload dockerd to use it for new containers."}};
  DaemonFile daemon{file};
  daemon.add_wrapper(wrapper);
  daemon.save(plan);
  return plan;
}

Plan uninstall_docker(const std::string& file) {
  Plan plan{
      .notes = {"Reload dockerd. Containers made meanwhile name jobhook's runtime, so make them anew."}};
  DaemonFile daemon{file};
  daemon.remove_wrapper();
  daemon.save(plan);
  return plan;
}

std::string docker_runtime(const std::string& file) {
  const DaemonFile daemon{file};
  return daemon.program_of(daemon.default_name());
}

}  // namespace jobhook::engine
