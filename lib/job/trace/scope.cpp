#include "lib/job/trace/scope.h"

#include "lib/cgroup/members.h"
#include "lib/job/state/levels.h"
#include "lib/process/namespace.h"
#include "lib/sys/file.h"

namespace jobhook::job {
namespace {

// Perf events follow v1's hierarchy for them if it is mounted, and else v2's.
std::string_view perf_hierarchy() {
  return cgroup::Group::own().path("perf_event") ? "perf_event" : cgroup::kUnified;
}

// A step's level where there is one, so that its tasks share their events.
std::optional<std::string> traced_cgroup(const Run& run, const TaskState& task) {
  const auto& tree = run.state.tree;
  if (!cgroup::Group::own().path(perf_hierarchy())) return std::nullopt;
  if (task.kind != Kind::kContainer)
    return task.cgroup.empty() ? std::nullopt : std::optional{step_path(tree.value(), task.step)};
  auto leaf = task.leaf.path(perf_hierarchy());
  if (leaf && tree && sys::is_within(*leaf, tree->job))
    return leaf->substr(0, leaf->find('/', tree->job.size() + 1));
  return task.owns_leaf && task.placement != Placement::kUnderTask ? leaf : std::nullopt;
}

// Only a traced job pays for this move, which limits nothing. Those that fork meanwhile need another round.
void move_in_perf_hierarchy(const TaskState& task) {
  constexpr int kMostRounds = 20;
  const cgroup::Group level = cgroup::Group::at(task.cgroup);
  std::vector<pid_t> outside = cgroup::members(level);
  for (int round = 0; round < kMostRounds && !outside.empty(); ++round) {
    cgroup::make_directory_driver()->attach(level.only({"perf_event"}), outside);
    outside = cgroup::members(level);
    std::erase_if(outside, [&](pid_t pid) {
      return cgroup::Group::of_process(pid).path("perf_event").value_or(task.cgroup) == task.cgroup;
    });
  }
}

}  // namespace

std::optional<std::string> why_untraceable(const std::string& backend, const Run& run,
                                           const TaskState& task) {
  if (backend == "lttng") {
    if (task.has_own_pids) return std::nullopt;
    return "LTTng can select only a container with a pid namespace of its own; give it one, or use the "
           "builtin `trace_backend`";
  }
  if (traced_cgroup(run, task)) return std::nullopt;
  return "it has no cgroup of its own that perf events can follow; give it one in the v2 or the perf_event "
         "hierarchy";
}

trace::Scope prepare_scope(const Run& run, const TaskState& task) {
  if (run.state.trace->backend == "lttng") {
    const auto inode = process::namespace_inode(process::proc_path(task.init->pid, "ns/pid"));
    // Asked afterwards, so that the namespace is not that of a later process with this pid.
    if (!inode || !process::is_running(*task.init)) return {};
    return {.step = task.step, .init = task.init->pid, .pid_namespace = *inode};
  }
  if (task.kind != Kind::kContainer && cgroup::host_version() == cgroup::Version::kV1 &&
      perf_hierarchy() != cgroup::kUnified)
    move_in_perf_hierarchy(task);
  return {.step = task.step,
          .cgroup = cgroup::Group::at(traced_cgroup(run, task).value()).directory(perf_hierarchy()).value()};
}

}  // namespace jobhook::job
