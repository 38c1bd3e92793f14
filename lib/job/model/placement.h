#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/job/model/task.h"
#include "lib/job/model/tree.h"

// Which row of the placement table a task is in.
namespace jobhook::job {

// What the engine and runtime that start a container need of its cgroup.
struct EngineFacts {
  bool computes_cgroup_path = false;    // It fails if the container is not where it would have put it.
  bool kills_by_memory_cgroup = false;  // It can't remove a container that has left that cgroup.
  bool removes_cgroup_at_exit = false;  // Before a watcher can read the counters.
  std::string_view name;                // For messages.
};

// What the filter sees, before the container is made.
struct SpecFacts {
  EngineFacts engine;
  std::string cgroups_path;
  bool uses_systemd = false;
  bool has_cgroups = true;
  Origin origin;
  std::string runtimes_cgroup;  // Where the runtime itself runs.
};
// Whether the runtime could be told to start the container in the job's tree. That is known for good only
// once there is a tree, which is not worth making unless this is true without one.
bool can_redirect(const Host& host, const SpecFacts& facts, const Tree* tree = nullptr);
// The `cgroupsPath` that puts a container with this name beneath `level`.
std::string redirected_path(const SpecFacts& facts, const std::string& level, const std::string& name);
// systemd's form is SLICE:PREFIX:NAME.
bool is_systemd_path(std::string_view cgroups_path);

// What prestart sees, once the container has its first process.
struct ContainerFacts {
  EngineFacts engine;
  cgroup::Path cgroup;            // Where init is.
  std::optional<uint64_t> inode;  // Set if init is alone there.
  bool is_in_level = false;       // The filter made a level for it, and it is beneath that.
  bool is_named_after_it = false;
  bool has_pid_namespace = false;
  Origin origin;
};
// As for `can_redirect`.
bool can_move(const Host& host, const ContainerFacts& facts, const Tree* tree = nullptr);

// The selector, and the count of kills in the parent, are left for whoever applies it to read.
Placement plan_placement(const Host& host, const ContainerFacts& facts, const std::optional<Tree>& tree);
// For a host process that is in `cgroup`.
Placement plan_placement(const Host& host, cgroup::Path cgroup, const Origin& origin,
                         const std::optional<Tree>& tree);

// Whether a kill can go uncounted, since the task has no counter of its own or the runtime removes it.
bool can_lose_oom_count(const Host& host, const Placement& placement);

// The keys of the job's limits that nothing would enforce there, such as "job.pids and job.cpus".
std::string unenforced_keys(const Limits& limits, const Placement& placement);
// Why a task is not in the job's cgroup, with the remedy. `engine` is null for a host process.
sys::Problem why_not_in_job(const RunState& run, const EngineFacts* engine);

}  // namespace jobhook::job
