#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/job/model/account.h"
#include "lib/job/model/run.h"
#include "lib/job/model/task.h"
#include "lib/process/stat.h"

// Which level is over its memory limit where the kernel does not enforce it, and whom to kill for that.
namespace jobhook::job {

// What counts against a run's limits beside its own memory.
struct LimitContext {
  std::map<std::string, Limits> step_limits;
  struct LimitedTask {
    std::string id;
    std::string step;
    Limits limits;
  };
  std::vector<LimitedTask> tasks;  // Those with a limit of their own that no cgroup enforces.
  Memory other_jobs;               // The user's.
  uint64_t largest_other_job = 0;  // Of those that are sampled.
  // What the scheduler's cgroup holds, with all tasks of the allocation that are outside it.
  std::optional<Memory> allocation;
  bool is_within_allocation = false;  // None of this run's memory is outside that cgroup.
  bool is_largest_outside = false;    // Of the allocation's runs, this has the most outside it.
};

struct LevelTotal {
  record::LimitLevel level;
  std::optional<std::string> step;
  Memory memory;
  Limits limits;
  std::optional<std::string> task;

  [[nodiscard]] bool includes(const Task& one) const {
    return task ? one.id == *task : one.step == step.value_or(one.step);
  }
  // Negative when it is over.
  [[nodiscard]] int64_t headroom() const;
  [[nodiscard]] bool is_certainly_over() const { return limits.memory && memory.certain > *limits.memory; }
};

// The tasks and the steps first, as the kernel would find them over, and the job last.
std::vector<LevelTotal> level_totals(const RunState& run, const RunAccount& used,
                                     const LimitContext& context);

// How long a level with this headroom can be left alone, when a sample takes `cost`.
sys::Duration sampling_interval(int64_t headroom, sys::Duration cost);

// The first level that is over, and is not left to the kernel for now. `capped` gives the most that one of a
// level's tasks uses under a kernel limit no higher than the level's. If that is nearly all, the kernel is
// about to kill there, and two kills would be one too many.
std::optional<LevelTotal> level_to_relieve(const std::vector<LevelTotal>& totals,
                                           const std::function<uint64_t(const LevelTotal&)>& capped,
                                           sys::Duration time_over);

struct Candidate {
  process::Stat stat;
  uint64_t used = 0;
};
// The place of the largest. None while the memory of an earlier victim is on its way back.
std::optional<size_t> choose_victim(const std::vector<Candidate>& candidates);

}  // namespace jobhook::job
