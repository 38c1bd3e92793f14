#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lib/job/members/cgroup_set.h"

namespace jobhook::job {

// The processes that a task's selector matches. The extern step can also have some in its level.
class TrackedSet final : public ProcessSet {
 public:
  TrackedSet(const Run& run, const Task& task, std::unique_ptr<CgroupSet> in_level);

  std::vector<process::Stat> list() override;
  std::vector<pid_t> pids() override;
  bool includes(const process::Stat& stat) override;
  [[nodiscard]] bool can_be_listed() const override { return true; }
  std::optional<process::Pidfd> open(const process::Stat& stat) override;
  [[nodiscard]] cgroup::Cgroup counters() const override { return {}; }
  std::vector<process::SharedUse> shared_memory(const std::vector<process::Stat>& listed,
                                                bool must_be_fresh) override {
    return shared_memory_.scan(listed, must_be_fresh);
  }
  Leftovers stop_leftovers() override;
  void thaw() override { in_level_->thaw(); }
  bool kill_once(sys::Instant deadline) override;

 private:
  std::unique_ptr<CgroupSet> in_level_;
  std::optional<pid_t> born_after_;
  process::Tracker tracker_;
  process::SharedMemoryFinder shared_memory_;
};

}  // namespace jobhook::job
