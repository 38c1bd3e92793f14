#include "lib/engine/containerd_config.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <iterator>
#include <span>

#include "lib/engine/locations.h"
#include "lib/engine/plan.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::engine {
namespace {

// The plugin that holds the runtimes in version 2, and from version 3 on.
constexpr const char* kOldCriPlugin = "io.containerd.grpc.v1.cri";
constexpr const char* kCriPlugin = "io.containerd.cri.v1.runtime";
// Pods need every one of these. The first is version 1's name.
constexpr std::array kCriParts{"cri", kOldCriPlugin, kCriPlugin, "io.containerd.cri.v1.images"};

KeyPath handler_under(const char* plugin, const Json& config, const std::string& file) {
  const KeyPath cri{"plugins", plugin, "containerd"};
  const std::string name = string_at(config, cri / "default_runtime_name", file);
  return cri / "runtimes" / (name.empty() ? "runc" : name);
}

std::optional<std::string> disabled_cri_part(const Json& config) {
  for (const char* part : kCriParts) {
    if (sys::has(value_at(config, {"disabled_plugins"}), part)) return part;
  }
  return std::nullopt;
}

bool configures_cri(const ContainerdFile& file) {
  return !value_at(file.config, {"plugins", kOldCriPlugin}).is_null() ||
         !value_at(file.config, {"plugins", kCriPlugin}).is_null();
}

std::string import_pattern(const std::string& importer, const std::string& entry) {
  return (std::filesystem::path{importer}.parent_path() / entry).lexically_normal();
}

std::vector<std::string> expand_import(const std::string& importer, const std::string& entry) {
  const std::string pattern = import_pattern(importer, entry);
  if (!sys::contains(pattern, "*")) return {pattern};
  glob_t found{};
  std::vector<std::string> paths;
  if (::glob(pattern.c_str(), GLOB_PERIOD, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

ContainerdFile read_containerd_file(const std::string& path) {
  return {path, parse_toml(read_engine_file(path).value_or(""), path).values};
}

std::string override_message(const ContainerdFile& main, const ContainerdFile& import) {
  const std::string first_step = config_version(import.config) > 1
                                     ? ""
                                     : fmt::format("put `version = {}` on its first line and ",
                                                   std::max(config_version(main.config), 2));
  return fmt::format(
      "{} imports {}, whose CRI settings override jobhook's; {}run `jobhook install containerd --file {}`",
      main.path, import.path, first_step, import.path);
}

}  // namespace

int config_version(const Json& config) {
  const Json version = value_at(config, {"version"});
  return version.is_number_integer() ? version.get<int>() : 1;
}

KeyPath default_handler(const Json& config, const std::string& file) {
  const int version = config_version(config);
  if (version < 2) {
    sys::refuse(
        "{} is not of version 2 or later; put `version = 2` on its first line and give plugins their full "
        "names, or start from `containerd config default`",
        file);
  }
  return handler_under(version == 2 ? kOldCriPlugin : kCriPlugin, config, file);
}

KeyPath binary_name(const KeyPath& handler) { return handler / "options" / "BinaryName"; }

std::string cri_runtime(const Json& config, const std::string& file) {
  return config.empty() ? "" : string_at(config, binary_name(default_handler(config, file)), file);
}

bool passes_pod_annotations(const Json& config, const std::string& file) {
  return std::ranges::any_of(
      value_at(config, default_handler(config, file) / "pod_annotations"), [](const Json& pattern) {
        return pattern.is_string() && ::fnmatch(pattern.get<std::string>().c_str(), "io.jobhook.job", 0) == 0;
      });
}

std::string containerd_socket(const Json& config, const std::string& file) {
  // Version 4 moved it into a plugin.
  std::string address = string_at(config, {"plugins", "io.containerd.server.v1.grpc", "address"}, file);
  if (address.empty()) address = string_at(config, {"grpc", "address"}, file);
  return address.empty() ? "/run/containerd/containerd.sock" : address;
}

bool ContainerdFile::names_wrapper() const {
  return std::ranges::any_of(std::array{kOldCriPlugin, kCriPlugin}, [&](const char* plugin) {
    return Wrapper::is_named_by(string_at(config, binary_name(handler_under(plugin, config, path)), path));
  });
}

std::vector<ContainerdFile> containerd_files(const std::string& file) {
  std::vector<ContainerdFile> files{read_containerd_file(file)};
  for (size_t next = 0; next < files.size(); ++next) {
    for (const Json& entry : value_at(files[next].config, {"imports"})) {
      if (!entry.is_string())
        sys::refuse("{}: imports must be a list of files; correct it and try again", files[next].path);
      for (const std::string& path : expand_import(files[next].path, entry.get<std::string>())) {
        if (std::ranges::count(files, path, &ContainerdFile::path) == 0)
          files.push_back(read_containerd_file(path));
      }
    }
  }
  return files;
}

std::optional<ContainerdFile> importer_of(const std::string& file) {
  const std::string folder = sys::parent_of(file);
  for (const std::string& path : {folder + "/config.toml", sys::parent_of(folder) + "/config.toml",
                                  containerd_file(config_home(sys::current_user()))}) {
    if (path == file || ::access(path.c_str(), R_OK) != 0 ||
        !sys::contains(read_engine_file(path).value_or(""), "imports"))
      continue;
    ContainerdFile main = read_containerd_file(path);
    for (const Json& entry : value_at(main.config, {"imports"})) {
      if (entry.is_string() &&
          ::fnmatch(import_pattern(path, entry).c_str(), file.c_str(), FNM_PATHNAME) == 0)
        return main;
    }
  }
  return std::nullopt;
}

std::optional<std::string> why_cri_is_off(const std::vector<ContainerdFile>& files, const Json& in_force) {
  if (!disabled_cri_part(in_force)) return std::nullopt;
  auto culprit = std::ranges::find_if(
      files, [](const auto& file) { return disabled_cri_part(file.config).has_value(); });
  if (culprit == files.end()) culprit = files.begin();
  return fmt::format(
      "{} disables CRI, the only part of containerd that takes its runtime from there; for Kubernetes, take "
      "\"{}\" out of disabled_plugins (Docker needs only `jobhook install docker`, and ctr only "
      "--runc-binary)",
      culprit->path, disabled_cri_part(culprit->config).value_or("cri"));
}

std::optional<std::string> why_not_in_force(const std::vector<ContainerdFile>& files, const Json& in_force) {
  if (auto cause = why_cri_is_off(files, in_force)) return cause;
  const ContainerdFile& main = files.front();
  if (config_version(main.config) > config_version(in_force)) {
    return fmt::format(
        "{} is of version {}, but this containerd reads only up to {}; upgrade containerd, or start from "
        "`containerd config default`",
        main.path, config_version(main.config), config_version(in_force));
  }
  const bool has_wrapper = Wrapper::is_named_by(cri_runtime(in_force, main.path));
  if (has_wrapper && passes_pod_annotations(in_force, main.path)) return std::nullopt;
  for (auto file = files.rbegin(); file != std::prev(files.rend()) && !file->names_wrapper(); ++file) {
    if (configures_cri(*file)) return override_message(main, *file);
  }
  if (has_wrapper) return std::nullopt;  // Nothing overrides the annotations: they were never set.
  // Where imports are merged key by key, an earlier one can still choose another default runtime.
  for (const ContainerdFile& file : std::span{files}.subspan(1)) {
    if (configures_cri(file) && !file.names_wrapper()) return override_message(main, file);
  }
  const ContainerdFile& source = *std::ranges::find_if(files, &ContainerdFile::names_wrapper);
  return fmt::format(
      "containerd ignores the runtime that {} gives CRI; check that the file has a `version` line, and the "
      "table that `containerd config default` shows for it",
      source.path);
}

}  // namespace jobhook::engine
