#pragma once

#include <optional>
#include <vector>

#include "lib/cgroup/members.h"
#include "lib/job/members/process_set.h"

namespace jobhook::job {

// The processes in a cgroup and beneath it.
class CgroupSet final : public ProcessSet {
 public:
  CgroupSet(sys::User user, const Task& task, TaskCgroups cgroups);

  std::vector<process::Stat> list() override;
  std::vector<pid_t> pids() override { return cgroup::members(cgroups_.members); }
  bool includes(const process::Stat& stat) override { return !is_spared(stat); }
  [[nodiscard]] bool can_be_listed() const override { return cgroups_.members.exists(); }
  std::optional<process::Pidfd> open(const process::Stat& stat) override;
  [[nodiscard]] cgroup::Cgroup counters() const override { return cgroups_.counters; }
  Leftovers stop_leftovers() override;
  void thaw() override;
  bool kill_once(sys::Instant deadline) override;

  // Whether the process is never to be listed or signalled.
  [[nodiscard]] bool is_spared(const process::Stat& stat) const;
  // Whether it is a leftover once init has gone.
  [[nodiscard]] bool lives_on(const process::Stat& stat) const;

 private:
  bool evict_spared();
  bool kill_members();
  void kill_each(const std::vector<pid_t>& pids) const;

  sys::User user_;
  TaskCgroups cgroups_;
  cgroup::Cgroup
      pausable_;  // Where the engine freezes the container, if that is not within its members' cgroup.
  cgroup::Path origin_;
  bool is_on_host_;
  pid_t reaper_ = 0;
  pid_t command_ = 0;
  std::optional<bool> has_spared_;
  bool has_tried_unfrozen_ = false;
};

}  // namespace jobhook::job
