#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include "lib/job/members/process_set.h"
#include "lib/job/model/sampling.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

// Enforces the memory limits of a job and its steps where some task is outside the job's cgroups, by adding
// up what the tasks use and killing the largest process of a level that is over.
class SampledLimits {
 public:
  // `tasks` are all that are running, and the extern step.
  void follow(const Run& run, const std::map<std::string, Task>& tasks);
  void forget_limits() { step_limits_.clear(); }

  // What a step or, with none named, the job uses now, without cache.
  uint64_t used_by(const Run& run, const std::optional<std::string>& step, Precision precision);
  // Adds the totals to `progress`. Returns when it is next due.
  sys::Instant enforce(Run& run, JobProgress& progress);

 private:
  struct Followed {
    Task task;
    std::unique_ptr<ProcessSet> processes;
  };

  std::vector<LevelTotal> measure(const Run& run, Precision precision);
  bool is_still_over(const Run& run, const LevelTotal& total);
  [[nodiscard]] uint64_t largest_capped(const LevelTotal& total) const;
  void kill_largest(Run& run, const LevelTotal& total, const std::vector<LevelTotal>& totals);

  std::map<std::string, Followed> followed_;
  std::map<std::string, Limits> step_limits_;
  // The host's count of what was ever given up with MADV_FREE, less what the tasks had of that at the time.
  std::optional<uint64_t> freed_by_others_;
  bool is_near_limit_ = false;
  sys::Instant peak_expires_;
  uint64_t most_at_peak_ = 0;  // The highest rough total that was then measured exactly.
  std::optional<sys::Instant> over_since_;
  uint64_t kills_ = 0;
  // As last measured.
  std::optional<uint64_t> allocation_;
  std::map<std::string, Memory> tasks_used_;
};

}  // namespace jobhook::job
