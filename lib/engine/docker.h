#pragma once

#include <string>

#include "lib/engine/plan.h"
#include "lib/engine/wrapper.h"

namespace jobhook::engine {

// In dockerd's environment, the program that runs the steps of BuildKit's builds.
inline constexpr const char* kStepRuntimeVariable = "DOCKER_BUILDKIT_RUNC_COMMAND";

// `file` is dockerd's daemon.json.
Plan install_docker(const std::string& file, const Wrapper& wrapper);
Plan uninstall_docker(const std::string& file);

// The same for the steps of BuildKit's builds. `unit_file` is empty for a dockerd that is not the usual one.
void wrap_build_steps(Plan& plan, const std::string& unit_file, const Wrapper& wrapper);
void unwrap_build_steps(Plan& plan, const std::string& unit_file);

// A default runtime: the key in "runtimes", and what it runs.
struct DockerRuntime {
  std::string name;
  std::string program;

  bool operator==(const DockerRuntime&) const = default;
};
DockerRuntime docker_runtime(const std::string& file);

// What the running dockerd says of itself.
struct DockerInfo {
  std::string host;
  std::string version;
  bool is_rootless = false;
  DockerRuntime runtime;
};

// From `docker info --format '{{json .}}'`. dockerd doesn't tell the program of a runtime that has a
// runtimeType, so that comes from `by_file`. Throws the client's own reason if no dockerd answered.
DockerInfo parse_docker_info(const std::string& text, const DockerRuntime& by_file);

}  // namespace jobhook::engine
