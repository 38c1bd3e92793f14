#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/sys/dir.h"
#include "lib/sys/lock.h"
#include "lib/sys/user.h"

namespace jobhook::job {

inline constexpr sys::Duration kLockPatience = 100s;

// Names one task of one run.
struct TaskRef {
  std::string run;
  std::string task;
};

// One user's live state on this host:
//   locks/      a fixed set of lock files, and the table of last runs, which all releases share
// and in a folder of this release's:
//   runs/       a directory for each run
//   index/      empty files, whose names lead from a container, command or gid to its task
//   restarts/   what a container's next start needs to know
//   outboxes/   events that have yet to reach their records
//   ledgers/    what engines have yet to stop or remove for a run
//   roots/      the runs that root has for this user
//   stuck/      the trees of runs that have ended, if they could not be removed
class StateDir {
 public:
  using Handle = std::shared_ptr<const StateDir>;
  static Handle make(const sys::User& user);
  // Null if this user has never had a job here.
  static Handle find(const sys::User& user);
  // The plain users who seem to be running a job of this name.
  static std::vector<uid_t> users_with_job(const std::string& job);

  StateDir(sys::User user, sys::Dir root) : user_{std::move(user)}, root_{std::move(root)} {}

  [[nodiscard]] const sys::User& user() const { return user_; }
  // The path of a file in the directory that this one is in.
  [[nodiscard]] std::string beside(const std::string& name) const;
  [[nodiscard]] const sys::Dir& root() const { return root_; }
  [[nodiscard]] const sys::Dir& runs() const { return folder("runs"); }
  [[nodiscard]] const sys::Dir& restarts() const { return folder("restarts"); }
  [[nodiscard]] const sys::Dir& outboxes() const { return folder("outboxes"); }
  [[nodiscard]] const sys::Dir& ledgers() const { return folder("ledgers"); }
  [[nodiscard]] const sys::Dir& stuck() const { return folder("stuck"); }
  [[nodiscard]] const sys::Dir& roots_runs() const { return folder("roots"); }
  // Those that it has open, which a forked process must keep to go on using it.
  [[nodiscard]] std::vector<int> descriptors() const;

  // The names of the runs of the job with this label.
  [[nodiscard]] std::vector<std::string> runs_of(std::string_view label) const;
  // A logout can delete it.
  [[nodiscard]] bool is_intact() const;

  [[nodiscard]] sys::Fd last_runs() const;

  // Orders the joins and ends of the job with this label.
  [[nodiscard]] sys::Lock lock_job(std::string_view label, sys::Duration patience = kLockPatience) const;
  // Orders the use of what all jobs share: the upper cgroup levels, and gids. Take it after a job's.
  [[nodiscard]] sys::Lock lock_shared() const;
  // Its owner may hang, so nothing else waits for it, and this gives up soon.
  [[nodiscard]] sys::Lock lock_outbox(const std::string& name) const;

  void add_to_index(std::string_view key, const TaskRef& task) const;
  [[nodiscard]] std::vector<TaskRef> look_up(std::string_view key) const;
  void remove_from_index(std::string_view key, const TaskRef& task) const;
  void prune_index(const std::function<bool(const TaskRef&)>& is_stale) const;

 private:
  [[nodiscard]] const sys::Dir& index() const { return folder("index"); }
  [[nodiscard]] const sys::Dir& locks() const { return open_once(root_, "locks"); }
  [[nodiscard]] const sys::Dir& folder(const std::string& name) const;
  const sys::Dir& open_once(const sys::Dir& parent, const std::string& name) const;

  sys::User user_;
  sys::Dir root_;
  mutable std::map<std::string, sys::Dir> opened_;
};

}  // namespace jobhook::job
