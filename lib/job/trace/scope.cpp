#include "lib/job/trace/scope.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/cgroup/members.h"
#include "lib/job/cgroups/levels.h"
#include "lib/process/namespace.h"
#include "lib/sys/file.h"

namespace jobhook::job {
namespace {

// Perf events follow v1's hierarchy for them if it is mounted, and else v2's.
std::string_view perf_hierarchy() {
  return cgroup::Path::own().in("perf_event") ? "perf_event" : cgroup::kUnified;
}

// A step's level where there is one, so that its tasks share their events.
std::optional<std::string> traced_cgroup(const Run& run, const Task& task) {
  const auto& tree = run.state.tree;
  if (!cgroup::Path::own().in(perf_hierarchy())) return std::nullopt;
  if (!task.is<Container>())
    return task.level.empty() ? std::nullopt : std::optional{step_path(tree.value(), task.step)};
  auto leaf = open_origin(task.placement()).path().in(perf_hierarchy());
  if (leaf && tree && sys::is_within(*leaf, tree->job))
    return leaf->substr(0, leaf->find('/', tree->job.size() + 1));
  return task.placement().origin.is_owned && !task.placement().is<InJob>() ? leaf : std::nullopt;
}

// Only a traced job pays for this move, which limits nothing. Those that fork meanwhile need another round.
void move_in_perf_hierarchy(const Task& task) {
  constexpr int kMostRounds = 20;
  const auto level = cgroup::Cgroup::at(task.level);
  std::vector<pid_t> outside = cgroup::members(level);
  for (int round = 0; round < kMostRounds && !outside.empty(); ++round) {
    cgroup::make_directory_driver()->attach(cgroup::Cgroup{level.path().only({"perf_event"})}, outside);
    outside = cgroup::members(level);
    std::erase_if(outside, [&](pid_t pid) {
      return cgroup::Path::of_process(pid).in("perf_event").value_or(task.level) == task.level;
    });
  }
}

}  // namespace

std::optional<std::string> why_untraceable(const std::string& backend, const Run& run, const Task& task) {
  if (backend == "lttng") {
    if (task.dies_with_init()) return std::nullopt;
    return "LTTng can select only a container with a pid namespace of its own; give it one, or use the "
           "builtin `trace_backend`";
  }
  if (traced_cgroup(run, task)) return std::nullopt;
  return "it has no cgroup of its own that perf events can follow; give it one in the v2 or the perf_event "
         "hierarchy";
}

trace::Scope prepare_scope(const Run& run, const Task& task) {
  if (run.state.trace->backend == "lttng") {
    const process::Identity& init = task.workload()->init;
    const auto inode = process::namespace_inode(process::proc_path(init.pid, "ns/pid"));
    // Asked afterwards, so that the namespace is not that of a later process with this pid.
    if (!inode || !process::is_running(init)) return {};
    return {.step = task.step, .init = init.pid, .pid_namespace = *inode};
  }
  if (!task.is<Container>() && cgroup::features().moves_by_controller && perf_hierarchy() != cgroup::kUnified)
    move_in_perf_hierarchy(task);
  return {.step = task.step,
          .cgroup = cgroup::Path::at(traced_cgroup(run, task).value()).directory(perf_hierarchy()).value()};
}

}  // namespace jobhook::job
