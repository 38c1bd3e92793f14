#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "lib/job/fit/activity.h"
#include "lib/job/fit/history.h"
#include "lib/job/members/process_set.h"
#include "lib/process/suspension.h"

namespace jobhook::job {

// One program that one process runs.
struct Claimant {
  process::Stat stat;
  Activity activity;
  std::chrono::nanoseconds cpu_time{};
  sys::Instant read_at;
  bool is_own = false;

  std::optional<record::CommandKey> command;  // Its command line is empty for a moment.
  record::CommandKey program = 0;
  uint64_t earlier_peak = 0;
  uint64_t programs_peak = 0;
  uint64_t peak = 0;
  std::optional<Rest> rest;  // Once it is idle, and has been asked.

  Claim claim;
  bool has_claim = false;
  bool is_rank = false;    // Of a parallel program, whose processes only get on together.
  bool is_client = false;  // It stands for another task.
  sys::Instant free_until;
  std::unique_ptr<process::Suspension> suspension;
  bool has_waited = false;
  bool is_awaited = false;

  [[nodiscard]] bool is_known() const {
    return earlier_peak > 0 && claim.used <= expected_from(earlier_peak);
  }
};

// Follows a task's processes closely enough to say what each is about to take.
class Claimants {
 public:
  explicit Claimants(const Run& run) : history_{run} {}

  // `are_cut_short`: those that have gone may not have reached their peaks.
  void read(ProcessSet& processes, bool are_cut_short);
  // `cap` is the most that any one of them can have.
  void update_claims(uint64_t limit, uint64_t cap);
  void conclude(bool are_cut_short);

  [[nodiscard]] std::map<pid_t, Claimant>& all() { return all_; }
  // The task as one. Its `used` counts a shared page many times.
  [[nodiscard]] Claim whole() const;
  // What to expect of the largest that have gone, the largest first.
  [[nodiscard]] const std::vector<uint64_t>& largest() const { return largest_; }

 private:
  void read_one(pid_t pid, ProcessSet& processes, bool are_cut_short);
  void identify(Claimant& one);
  void retire(const Claimant& one, bool is_cut_short);
  [[nodiscard]] Claimant* claiming_ancestor(const Claimant& one);
  [[nodiscard]] uint64_t seniority_of(const Claimant& one, uint64_t limit);

  History history_;
  std::map<pid_t, Claimant> all_;
  sys::Instant read_at_ = sys::now();
  Activity activity_{read_at_};
  std::chrono::nanoseconds cpu_time_{};
  uint64_t used_ = 0;
  std::vector<uint64_t> largest_;
};

}  // namespace jobhook::job
