#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/job/store/run.h"
#include "lib/job/watch/build_servers.h"
#include "lib/job/watch/bypasses.h"
#include "lib/process/process.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

// Makes a build's container, whose first process is given, a task of the job. It is called in a fork, and
// must use no descriptor from before.
using JoinBuildStep = std::function<void(const process::Pidfd& init, const std::string& id)>;

// Searches among a command's descendants for those that the job does not hold: processes that have left its
// cgroup, containers that did not join, the clients of a build server or a daemon that is outside, and the
// steps of builds, for which buildah calls no hook.
class EscapeFinder {
 public:
  // The caller is the command's parent, and a subreaper.
  EscapeFinder(Run& run, const Task& task, std::vector<std::string> engines, JoinBuildStep join);

  // A scan is due when a cgroup has been made where engines and systemd make theirs.
  void add_to(sys::PollSet& set) const;
  // Returns when it is next due.
  sys::Instant scan();
  // No cgroup of the job's reaches those that have left it, so they need signals of their own.
  void signal_escaped(int signal);
  void kill_escaped();

 private:
  // A build's step, which is stopped while a fork makes it a task.
  struct Joining {
    process::Pidfd init;
    process::Pidfd helper;
  };

  void watch_for_new_cgroups();
  std::vector<process::Stat> find_escaped();
  [[nodiscard]] std::optional<std::string> foreign_cgroup_of(const process::Stat& stat) const;
  void check_container(const process::Stat& init) const;
  void check_watcher(const process::Stat& watcher) const;
  bool join_build_step(const process::Stat& stat, const std::string& cgroup);
  void record_escaped(const std::vector<process::Stat>& escaped);

  Run& run_;
  std::string task_id_;
  JoinBuildStep join_;
  BuildServerFinder build_servers_;
  BypassFinder bypasses_;
  cgroup::Cgroup level_;  // Empty if the command has no cgroup to leave.
  std::set<std::string> build_steps_;
  std::vector<Joining> joining_;
  std::set<std::string> unconfirmed_;  // The cgroups in which only the last scan has found escaped processes.
  sys::Fd signals_;
  std::vector<sys::Fd> watched_;
  sys::Instant began_ = sys::now();
  std::optional<sys::Instant> last_change_;  // When a cgroup was last made in one of the watched folders.
  sys::Instant scanned_at_;
  sys::Instant next_scan_;  // It must not scan before then, whatever happens.
  sys::Duration cost_{};
};

}  // namespace jobhook::job
