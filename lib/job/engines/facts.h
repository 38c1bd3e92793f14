#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/job/model/belonging.h"
#include "lib/job/model/placement.h"
#include "lib/oci/spec.h"

// This folder is the only part of the core that knows engines and runtimes by name. The rest reads facts.
namespace jobhook::job {

// Remedies that name an engine.
inline constexpr const char* kToEnterEnginesMounts = "run this under `podman unshare`";
inline constexpr const char* kToKeepEngineInCgroup = "run podman with --cgroups=disabled";

// The processes that have called a hook: the runtime, and what ran that.
struct Callers {
  std::string runtime;
  std::vector<std::string> runtime_arguments;
  std::string engine;

  static Callers of_this_hook();
};
EngineFacts engine_facts(const oci::Annotations& annotations, const Callers& callers);

struct PodFacts {
  bool is_sandbox = false;
  std::optional<std::string> kubernetes_namespace;
  std::optional<std::string> sandbox_id;
  std::optional<std::string> container_name;
  std::optional<std::string> name;
};
PodFacts pod_facts(const oci::Annotations& annotations);

// Whether the pod has asked for a volume there, in place of what its sandbox gives every container.
bool has_volume_at_dev_shm(const oci::Spec& spec);

// A configuration has no id, but an engine's mount sources can show it.
std::optional<std::string> container_id_in(const oci::Spec& spec);

Starter starter_of(const std::string& id, const oci::Annotations& annotations);
// As far as the files of an engine with no daemon show it.
LastStart last_start_of(const std::string& id, const oci::Spec& spec);

// Whether engines put containers there when nobody has asked for a parent.
bool is_default_parent(const std::string& cgroup);
// podman makes one for each pod, and needs its containers there only for the pod's limits.
bool is_local_pod(const std::string& cgroup);
// The id of the container for a build's RUN step, if the cgroup is one's.
std::optional<std::string> build_step_in(const std::string& cgroup);
// All that a runtime made for a container that is in this cgroup: crun puts that inside a scope.
std::string outermost_cgroup(const std::string& cgroup);
// Whether a runtime has named the cgroup after this container.
bool is_named_after(const std::string& cgroup, const std::string& id);
// Whether it lasts as long as the container whose hook runs in it.
bool is_monitors_cgroup(std::string_view cgroup);

// Where the engine above this hook will write the exit code of the container `id`, if it does.
std::optional<std::string> exit_file_of(const std::string& id);
// The file appears a moment after the exit, and with --rm goes again soon after.
std::optional<int> await_exit_file(const std::string& path, sys::Instant deadline);

}  // namespace jobhook::job
