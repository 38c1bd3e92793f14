#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lib/job/store/run.h"
#include "lib/job/watch/build_servers.h"
#include "lib/process/process.h"

namespace jobhook::job {

// Makes a build's container, whose first process is given, a task of the job.
using JoinBuildStep = std::function<void(const process::Process& init, const std::string& id)>;

// Looks among a command's descendants for those that the job does not hold: processes that have left its
// cgroup, containers that did not join, the clients of a build server that is outside, and the steps of
// builds, for which buildah calls no hook.
class EscapeFinder {
 public:
  // The caller is the command's parent, and a subreaper.
  EscapeFinder(Run& run, const Task& task, JoinBuildStep join);

  // Readable when a cgroup has been made where engines and systemd make theirs.
  [[nodiscard]] int fd() const { return signals_.get(); }
  // Returns when it must be called again, at the latest.
  sys::Instant tick();
  // No cgroup of the job's reaches those that have left it, so they need signals of their own.
  void signal_strays(int signal);
  void kill_strays();

 private:
  void watch_for_new_cgroups();
  std::vector<process::Stat> find_strays();
  [[nodiscard]] std::optional<std::string> foreign_cgroup_of(const process::Stat& stat) const;
  void check_container(const process::Stat& init) const;
  void check_watcher(const process::Stat& watcher) const;
  bool join_build_step(const process::Stat& stat, const std::string& cgroup);
  void record_strays(const std::vector<process::Stat>& strays);

  Run& run_;
  JoinBuildStep join_;
  BuildServerFinder build_servers_;
  cgroup::Cgroup level_;  // Empty if the command has no cgroup to leave.
  sys::Fd signals_;
  std::vector<sys::Fd> watched_;
  sys::Instant last_change_;
  sys::Instant next_look_;
  sys::Duration cost_{};
};

}  // namespace jobhook::job
