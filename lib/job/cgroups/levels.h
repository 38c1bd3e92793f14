#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/job/model/tree.h"
#include "lib/job/store/context.h"
#include "lib/job/store/run.h"

// Makes and removes the cgroups of a run's tree.
namespace jobhook::job {

Host inspect_host(const Context& context);
Origin inspect_origin(const cgroup::Path& cgroup, const std::optional<Launch>& launch = {});
// The cgroup that init was put in. Empty if the runtime has removed it, whatever has its path now.
cgroup::Cgroup open_origin(const Placement& placement);

// The cgroups of one task. Any of them may be empty.
struct TaskCgroups {
  cgroup::Cgroup level;
  cgroup::Cgroup origin;    // Only if init was alone there.
  cgroup::Cgroup members;   // All in and beneath it are the task's.
  cgroup::Cgroup counters;  // Its figures are the task's.

  explicit TaskCgroups(const Task& task);
  // Where the task's programs look for their limits, if that is the task's alone.
  [[nodiscard]] cgroup::Cgroup leaf(const Task& task) const;
};

// Under systemd it has a connection, so keep it briefly.
class Levels {
 public:
  Levels(Tree tree, sys::User user) : tree_{std::move(tree)}, user_{std::move(user)} {}
  explicit Levels(const Run& run) : Levels{run.state.tree.value(), run.user()} {}

  // Makes the level, or gives it these limits.
  void make(const std::string& path, const Limits& limits);
  void set_weight(const std::string& path, uint64_t weight) {
    driver().set_weight(cgroup::Cgroup::at(path), weight);
  }
  // Puts host processes in or beneath a level.
  void attach(const std::string& path, const std::vector<pid_t>& pids);
  // Logs a failure, and returns whether it is gone.
  bool remove(const std::string& path, const std::vector<std::string>& beneath = {});
  // Removes the levels above the job's, unless another job uses them. The caller has the shared lock.
  void prune_shared_levels();

 private:
  cgroup::Driver& driver();

  Tree tree_;
  sys::User user_;
  std::unique_ptr<cgroup::Driver> driver_;
};

// Gives the run its tree unless it has one. If it can't, returns false, with the reason in its state.
bool ensure_tree(const Host& host, Run& run, const Origin& origin);
// Makes a task's level, with its step's. The path is saved first. systemd makes a slice unasked for a scope.
void make_task_level(Run& run, Task& task, bool is_for_scope = false);
// The same for host processes, with the limits that they bring along. Returns false if it can't have those.
bool make_host_level(Run& run, Task& task, const Limits& carried);
// Removes a job's levels, and those above it that no other job uses. Returns whether it could.
bool remove_tree(const StateDir& home, const Tree& tree, const std::vector<std::string>& beneath = {});

// For limits that would be sampled, or not enforced at all.
void refuse_if_kernel_limits_required(const Context& context, const std::string& cause);

}  // namespace jobhook::job
