#pragma once

#include <memory>

#include "lib/job/members/process_set.h"

namespace jobhook::job {

// The processes of a scheduler's step. They can be listed, and only the scheduler signals them.
class WatchedSet final : public ProcessSet {
 public:
  // The step's `daemon` may be among `all`, and is no member.
  WatchedSet(std::unique_ptr<ProcessSet> all, pid_t daemon) : all_{std::move(all)}, daemon_{daemon} {}

  std::vector<process::Stat> list() override;
  std::vector<pid_t> pids() override { return all_->pids(); }
  bool includes(const process::Stat& stat) override { return !is_foreign(stat) && all_->includes(stat); }
  [[nodiscard]] bool can_be_listed() const override { return !all_->counters() || all_->can_be_listed(); }
  std::optional<process::Pidfd> open(const process::Stat& /*stat*/) override { return std::nullopt; }
  [[nodiscard]] cgroup::Cgroup counters() const override { return all_->counters(); }
  Leftovers stop_leftovers() override;
  void thaw() override {}
  bool kill_once(sys::Instant /*deadline*/) override { return true; }

 private:
  [[nodiscard]] bool is_foreign(const process::Stat& stat) const;

  std::unique_ptr<ProcessSet> all_;
  pid_t daemon_;
};

}  // namespace jobhook::job
