#pragma once

#include "lib/job/context.h"
#include "lib/job/state/run.h"

// Where a run's cgroups go, so that no limit gets looser, and who may join them there.
namespace jobhook::job {

// Where a task would be without jobhook.
struct Origin {
  cgroup::Group group;                // The cgroup that would hold it, or hold its own.
  std::optional<std::string> parent;  // One that was chosen on purpose, such as a pod's.
  std::optional<Launch> launch;       // An engine leaves a scheduler's cgroup whatever jobhook does.
};

// Where trees go when nothing holds them elsewhere. It has no job's path.
Tree default_tree(const Context& context);

// Gives the run its tree unless it has one. If it can't, returns false, with the reason in its state.
bool ensure_tree(const Context& context, Run& run, const Origin& origin);

// For limits that would be sampled, or not held at all.
void refuse_if_kernel_limits_required(const Context& context, const std::string& cause);

// Whether a task can go into the tree and leave no limit or chosen parent behind.
bool can_join(const Tree& tree, const Origin& origin);

// The same for a process on the host, which must also keep what can't be copied: its CPUs and its scheduler.
bool can_take_in(const Tree& tree, const cgroup::Group& from);

// Makes a task's level, with its step's. The path is saved first.
void make_task_level(Run& run, TaskState& task);

}  // namespace jobhook::job
