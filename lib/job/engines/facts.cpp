#include "lib/job/engines/facts.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/job/engines/programs.h"
#include "lib/process/meter.h"
#include "lib/process/tree.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {

using oci::first_of;

namespace {

bool is_managed_by(const char* manager, const oci::Annotations& annotations) {
  return first_of(annotations, {"io.container.manager"}) == manager;
}

// It is STORE/DRIVER-containers/ID/userdata. The mounts show it, or else the root file system shows the
// store.
std::optional<std::string> podmans_bundle(const std::string& id, const oci::Spec& spec) {
  for (const auto& [source, destination, is_shared] : spec.binds()) {
    if (source.ends_with("/userdata/shm"))  // In a pod it is another container's.
      return sys::parent_of(sys::parent_of(sys::parent_of(source))) + "/" + id + "/userdata";
  }
  // STORE/overlay/LAYER/merged, or STORE/vfs/dir/LAYER.
  const std::string layers = sys::parent_of(sys::parent_of(spec.rootfs("")));
  return layers.empty() ? std::nullopt : std::optional{layers + "-containers/" + id + "/userdata"};
}

}  // namespace

Callers Callers::of_this_hook() {
  const auto& line = process::own_ancestors();
  if (line.empty()) return {};
  return {line[0].name, process::read_arguments(line[0].pid), line.size() > 1 ? line[1].name : ""};
}

EngineFacts engine_facts(const oci::Annotations& annotations, const Callers& callers) {
  const bool is_runc = callers.runtime.starts_with("runc");
  const bool is_crio = is_managed_by("cri-o", annotations);
  return {// Without its cgroup, CRI-O has no statistics for a container, and some releases crash.
          .computes_cgroup_path = is_crio,
          // containerd removes a running container by `kill --all`, and crun looks for "all" there.
          .kills_by_memory_cgroup = callers.engine == "containerd-shim" && !is_runc,
          .removes_cgroup_at_exit = is_runc && sys::has(callers.runtime_arguments, "run"),
          .name = is_crio ? "CRI-O" : "the engine"};
}

PodFacts pod_facts(const oci::Annotations& annotations) {
  const auto type =
      first_of(annotations, {"io.kubernetes.cri.container-type", "io.kubernetes.cri-o.ContainerType"});
  // Podman marks its pods' infra containers the same way, and those must end with the job that made them.
  const bool is_podmans = is_managed_by("libpod", annotations);
  return {type == "sandbox" && !is_podmans,
          first_of(annotations, {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"}),
          is_podmans
              ? std::nullopt
              : first_of(annotations, {"io.kubernetes.cri.sandbox-id", "io.kubernetes.cri-o.SandboxID"}),
          first_of(annotations, {"io.kubernetes.cri.container-name", "io.kubernetes.container.name"}),
          is_podmans ? std::nullopt
                     : first_of(annotations, {"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"})};
}

bool has_volume_at_dev_shm(const oci::Spec& spec) {
  const auto sandbox = pod_facts(spec.annotations()).sandbox_id;
  const std::string source = spec.source_of("/dev/shm");
  return sandbox && source.starts_with('/') && !sys::contains(source, *sandbox);
}

std::optional<std::string> container_id_in(const oci::Spec& spec) {
  // podman's other mounts, such as /etc/hosts and /dev/shm, can be those of a pod's infra container.
  for (const auto& [source, destination, is_shared] : spec.binds()) {
    if (!source.ends_with("/userdata/.containerenv") && !source.ends_with("/userdata/hostname")) continue;
    if (std::string id = sys::base_name(sys::parent_of(sys::parent_of(source))); oci::is_unique_id(id))
      return id;
  }
  return std::nullopt;
}

// podman restarts a container from the command that cleans up after it. That is the filter's parent, and no
// ancestor of the other hooks.
Starter starter_of(const std::string& id, const oci::Annotations& annotations) {
  if (!is_managed_by("libpod", annotations)) return Starter::kUnknown;
  const auto cleans_up = [&](const std::optional<process::Stat>& stat) {
    return stat && traits_of(*stat).is_cleanup && sys::has(process::read_arguments(stat->pid), id);
  };
  const auto parent = process::read_stat(::getppid());
  const bool is_policy = parent && parent->name.starts_with("podman")
                             ? cleans_up(parent)
                             : std::ranges::any_of(process::all_pids(), cleans_up, process::read_stat);
  return is_policy ? Starter::kRestartPolicy : Starter::kUser;
}

// podman writes config.json into the bundle at each start, and takes conmon's files out after each exit.
LastStart last_start_of(const std::string& id, const oci::Spec& spec) {
  const auto changed_at = [](const std::string& path) -> std::optional<sys::WallTime> {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return std::nullopt;
    return sys::WallTime{status.st_mtim.tv_sec * 1s + status.st_mtim.tv_nsec * 1ns};
  };
  const auto bundle = podmans_bundle(id, spec);
  const auto started_at = bundle ? changed_at(*bundle + "/config.json") : std::nullopt;
  // After a crash of the machine, those files go only now.
  if (!started_at || started_at < process::start_of({})) return {};
  return {false, started_at, changed_at(*bundle)};
}

bool is_default_parent(const std::string& cgroup) {
  constexpr std::array kParents{"",      "/libpod_parent", "/docker",       "/default",   "/docker/buildkit",
                                "/moby", "/machine.slice", "/system.slice", "/user.slice"};
  return sys::has(kParents, cgroup);
}

bool is_local_pod(const std::string& cgroup) {
  return sys::contains(cgroup, "libpod_pod_") ||
         (sys::parent_of(cgroup) == "/libpod_parent" && oci::is_unique_id(sys::base_name(cgroup)));
}

std::optional<std::string> build_step_in(const std::string& cgroup) {
  const size_t start = cgroup.rfind("buildah-buildah");
  if (start == std::string::npos) return std::nullopt;
  return cgroup.substr(start, cgroup.find_first_of("./", start) - start);
}

std::string outermost_cgroup(const std::string& cgroup) {
  return cgroup.ends_with(".scope/container") ? sys::parent_of(cgroup) : cgroup;
}

// ID, PREFIX-ID or PREFIX-ID.scope.
bool is_named_after(const std::string& cgroup, const std::string& id) {
  std::string name = sys::base_name(outermost_cgroup(cgroup));
  if (name.ends_with(".scope")) name.resize(name.rfind('.'));
  return name == id || name.ends_with("-" + id) || name.ends_with(":" + id) || name.ends_with("_" + id);
}

bool is_monitors_cgroup(std::string_view cgroup) { return sys::contains(cgroup, "conmon"); }

std::optional<std::string> exit_file_of(const std::string& id) {
  const auto& line = process::own_ancestors();
  const auto conmon =
      std::ranges::find_if(line, [](const process::Stat& stat) { return stat.name.starts_with("conmon"); });
  if (conmon == line.end()) return std::nullopt;
  const auto arguments = process::read_arguments(conmon->pid);
  const std::string folder = sys::option_value(arguments, "--exit-dir");
  if (!sys::has(arguments, id) || folder.empty()) return std::nullopt;
  return folder + "/" + id;
}

std::optional<int> await_exit_file(const std::string& path, sys::Instant deadline) {
  std::optional<int> code;
  sys::wait_until(deadline,
                  [&] { return code = sys::to_number<int>(sys::read_kernel_file(path).value_or("")); });
  return code;
}

}  // namespace jobhook::job
