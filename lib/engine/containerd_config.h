#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/engine/toml.h"
#include "lib/sys/json.h"

// Reads containerd's configuration: one file of it, or the whole as `containerd config dump` prints it.
// CRI is the part of containerd that runs Kubernetes pods.
namespace jobhook::engine {

// The table of the runtime that pods get by default. Refuses a configuration of version 1.
KeyPath default_handler(const Json& config, const std::string& file);
KeyPath binary_name(const KeyPath& handler);

// The program that starts pods' containers; empty if that is left to containerd.
std::string cri_runtime(const Json& config, const std::string& file);

// Whether the annotation that names a pod's job reaches its containers.
bool passes_pod_annotations(const Json& config, const std::string& file);

std::string containerd_socket(const Json& config, const std::string& file);

struct ContainerdFile {
  std::string path;
  Json config;

  // Whether it gives the default runtime jobhook's wrapper, in the table of any version.
  [[nodiscard]] bool names_wrapper() const;
};

// `file`, then all that it imports. They only serve to name a culprit: containerd says how they merge.
std::vector<ContainerdFile> containerd_files(const std::string& file);
// The main file that imports this one, or would if it were there. It is in the folder above, or the usual
// place.
std::optional<ContainerdFile> importer_of(const std::string& file);

// Each gives "CAUSE; REMEDY", or nothing if all is well. `in_force` is what containerd makes of `files`.
std::optional<std::string> why_cri_is_off(const std::vector<ContainerdFile>& files, const Json& in_force);
// For files of which one names the wrapper.
std::optional<std::string> why_not_in_force(const std::vector<ContainerdFile>& files, const Json& in_force);

// 1 if it states none.
int config_version(const Json& config);

}  // namespace jobhook::engine
