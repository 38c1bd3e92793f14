#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "lib/engine/containerd_config.h"
#include "lib/engine/toml_edit.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"
#include "lib/sys/json.h"
#include "lib/sys/text.h"

namespace jobhook::engine {
namespace {

constexpr const char* kOwnAnnotations = "io.jobhook.*";
constexpr std::array kAnnotationLists{"pod_annotations", "container_annotations"};

std::vector<std::string> others_annotations(const Json& config, const KeyPath& path,
                                            const std::string& file) {
  const Json list = value_at(config, path);
  if (list.is_null()) return {};
  if (!list.is_array() || !std::ranges::all_of(list, &Json::is_string)) {
    sys::refuse("{}: {} must be a list of strings; correct it and try again", file, path.back());
  }
  auto patterns = list.get<std::vector<std::string>>();
  std::erase(patterns, kOwnAnnotations);
  return patterns;
}

std::string without_wrapper(const std::string& installed, const std::string& file) {
  const Json config = parse_toml(installed, file).values;
  const Undone undo = undo_toml_edits(installed);
  std::string text = undo.text;
  const bool is_tagged = text != installed;
  if (!is_tagged && !sys::contains(installed, "jobhook-runtime")) return text;
  const Json undone = parse_toml(text, file + ", with jobhook's tagged lines undone,").values;
  const KeyPath handler = default_handler(config, file);
  const auto keep = [&](const KeyPath& path, const Json& value) {
    text = set_toml_value(text, path, value, Edit::kPermanent, file);
  };
  // The tagged lines may have been edited since, or a tool may have rewritten the file without its comments.
  for (const char* list : kAnnotationLists) {
    const auto patterns = others_annotations(config, handler / list, file);
    const Json restored = value_at(undone, handler / list);
    if (patterns != others_annotations(undone, handler / list, file) ||
        (!is_tagged && sys::has(restored, kOwnAnnotations))) {
      keep(handler / list, patterns);
    }
  }
  if (const std::string program = string_at(config, binary_name(handler), file);
      !Wrapper::is_named_by(program)) {
    if (!program.empty()) keep(binary_name(handler), program);
  } else if (Wrapper::is_named_by(string_at(undone, binary_name(handler), file))) {
    keep(binary_name(handler), "");
  }
  // Others' additions to what jobhook began still need the keys that gave them their meaning.
  const Json left = parse_toml(text, file).values;
  if (!left.empty() && !left.contains("version")) keep({"version"}, config.at("version"));
  const Json type = value_at(config, handler / "runtime_type");
  if (!type.is_null() && undo.keeps_a_table) keep(handler / "runtime_type", type);
  return text;
}

void warn_of_imports(Plan& plan, const std::string& file) {
  try {
    for (const ContainerdFile& import : containerd_files(file)) {
      if (import.path == file || !import.names_wrapper()) continue;
      plan.warnings.push_back(fmt::format(
          "It imports {0}, which still names jobhook-runtime: run `jobhook uninstall containerd --file {0}`.",
          import.path));
    }
  } catch (const sys::Error& error) {
    plan.warnings.push_back(fmt::format("Its imports were not checked: {}.", error.what()));
  }
}

}  // namespace

Plan install_containerd(const std::string& file, const Wrapper& wrapper) {
  std::string text = read_engine_file(file).value_or("");
  const auto set = [&](const KeyPath& path, const Json& value) {
    text = set_toml_value(text, path, value, Edit::kUndoable, file);
  };
  if (parse_toml(text, file).values.empty()) {
    // containerd brings only its main file's version up to date.
    const auto importer = importer_of(file);
    set({"version"}, importer ? std::max(config_version(importer->config), 2) : 2);
  }
  const Json config = parse_toml(text, file).values;
  if (const auto cause = why_cri_is_off({{file, config}}, config)) sys::refuse("{}", *cause);
  const KeyPath handler = default_handler(config, file);
  const std::string type = string_at(config, handler / "runtime_type", file);
  if (!type.empty() && !type.starts_with("io.containerd.runc.")) {
    sys::refuse(
        "{}: the default runtime is of type {}, which calls no runc; make one of type "
        "io.containerd.runc.v2 the default",
        file, sys::quote(type));
  }
  const std::string program = string_at(config, binary_name(handler), file);
  wrapper.check_replaces(program.empty() ? "runc" : program, file);

  // In containerd 1, a runtime's table replaces the built-in one whole.
  if (type.empty()) set(handler / "runtime_type", "io.containerd.runc.v2");
  for (const char* list : kAnnotationLists) {
    std::vector<std::string> patterns = others_annotations(config, handler / list, file);
    patterns.emplace_back(kOwnAnnotations);
    if (!sys::has(value_at(config, handler / list), kOwnAnnotations)) set(handler / list, patterns);
  }
  set(binary_name(handler), wrapper.path);

  Plan plan{.notes = {"Restart containerd to use it for new pods.",
                      fmt::format("ctr ignores this file: give it --runc-binary {}", wrapper.path)}};
  plan.put(file, text);
  return plan;
}

Plan uninstall_containerd(const std::string& file) {
  Plan plan{.notes = {"Restart containerd. Keep jobhook-runtime until the pods that it started are gone."}};
  if (const FileText installed = read_engine_file(file); installed && !installed->empty()) {
    const std::string text = without_wrapper(*installed, file);
    plan.put(file, text.empty() ? FileText{} : text);
    if (sys::contains(text, "imports")) warn_of_imports(plan, file);
  }
  return plan;
}

}  // namespace jobhook::engine
