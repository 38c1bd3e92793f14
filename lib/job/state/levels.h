#pragma once

#include "lib/job/state/run.h"

namespace jobhook::job {

// The limits that a level is to have.
cgroup::Limits limits_of(const RunState& run);
cgroup::Limits limits_of(const StepState& step);

// The tightest of the limits above a task, and the level that its memory limit comes from.
struct Cap {
  cgroup::Limits limits;
  const char* level = "job";
};
Cap cap_of(const Run& run, const TaskState& task);

// The path of the level called `name` beneath `parent`.
std::string level_path(cgroup::Manager manager, const std::string& parent, const std::string& name);
std::string user_path(const Tree& tree, uid_t uid);
std::string job_path(const Tree& tree, uid_t uid, const std::string& run);
std::string step_path(const Tree& tree, const std::string& step);

// Makes and removes the cgroups of a run's tree. Under systemd it holds a connection, so keep it briefly.
class Levels {
 public:
  Levels(Tree tree, sys::User user) : tree_{std::move(tree)}, user_{std::move(user)} {}
  explicit Levels(const Run& run) : Levels{run.state.tree.value(), run.home()->user()} {}

  // The caller holds the shared lock for these two. The job gets only its memory limits.
  void make_job(const RunState& run);
  void prune_shared_levels();

  // Makes the level, or gives it these limits.
  void make(const std::string& path, const cgroup::Limits& limits);
  // Puts host processes in or beneath a level. Returns where they are.
  cgroup::Group attach(const std::string& path, const std::vector<pid_t>& pids);
  // Logs a failure, and returns whether it is gone.
  bool remove(const std::string& path);

 private:
  cgroup::Driver& driver();

  Tree tree_;
  sys::User user_;
  std::unique_ptr<cgroup::Driver> driver_;
};

// Removes a job's levels, and those above it that no other job uses. Returns whether it could.
bool remove_tree(const StateDir& home, const Tree& tree);

// Puts one of jobhook's or an engine's own processes where no job's or service's end can reach it.
// Returns whether this user has such a place.
bool move_to_safety(const sys::User& user, const std::vector<pid_t>& pids);

}  // namespace jobhook::job
