#include "lib/job/model/sampling.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/job/model/admission.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {

int64_t LevelTotal::headroom() const {
  if (!limits.memory) return INT64_MAX;
  const uint64_t excess_swap = limits.swap ? sys::minus(memory.swap, *limits.swap) : 0;
  return static_cast<int64_t>(*limits.memory) - static_cast<int64_t>(memory.used + excess_swap);
}

std::vector<LevelTotal> level_totals(const RunState& run, const RunAccount& used,
                                     const LimitContext& context) {
  using record::LimitLevel;
  std::vector<LevelTotal> totals;
  totals.reserve(used.steps.size() + 3);
  for (const auto& [id, step, limits] : context.tasks) {
    if (used.tasks.contains(id)) totals.push_back({LimitLevel::kTask, step, used.tasks.at(id), limits, id});
  }
  for (const auto& [step, memory] : used.steps)
    totals.push_back({LimitLevel::kStep, step, memory, context.step_limits.at(step)});
  // Each job has a leader of its own, and only that of the largest kills.
  if (run.user_memory && used.total.used >= context.largest_other_job)
    totals.push_back({LimitLevel::kUser,
                      std::nullopt,
                      Memory{context.other_jobs} += used.total,
                      {.memory = run.user_memory}});
  const auto allocated = run.allocation ? run.allocation->memory : std::nullopt;
  if (context.allocation && context.is_largest_outside)
    totals.push_back({LimitLevel::kOutside, std::nullopt, *context.allocation, {.memory = allocated}});
  totals.push_back({level_of_job_limit(run), std::nullopt, used.total, job_limits(run)});
  // Within the scheduler's cgroup, the kernel sees to that limit and any higher one.
  for (LevelTotal& total : totals) {
    if (context.is_within_allocation && allocated && total.level != LimitLevel::kUser &&
        total.limits.memory >= allocated)
      total.limits = {};
  }
  return totals;
}

sys::Duration sampling_interval(int64_t headroom, sys::Duration cost) {
  // The next sample comes before a process that grew this fast could reach the limit.
  constexpr double kFastestGrowth = 2.0 * (1 << 30);
  const std::chrono::duration<double> away{std::min(static_cast<double>(headroom) / kFastestGrowth, 1.0)};
  return std::clamp<sys::Duration>(std::max(std::chrono::duration_cast<sys::Duration>(away), cost * 3), 5ms,
                                   950ms);
}

std::optional<LevelTotal> level_to_relieve(const std::vector<LevelTotal>& totals,
                                           const std::function<uint64_t(const LevelTotal&)>& capped,
                                           sys::Duration time_over) {
  // About what a fast allocator takes during one sample on a busy host.
  constexpr uint64_t kMostBeside = uint64_t{16} << 20;
  for (const LevelTotal& total : totals) {
    if (total.headroom() >= 0) continue;
    const uint64_t under_kernel = time_over < 1s ? capped(total) : 0;
    if (under_kernel == 0 || sys::minus(total.memory.used, under_kernel) >= kMostBeside) return total;
  }
  return std::nullopt;
}

std::optional<size_t> choose_victim(const std::vector<Candidate>& candidates) {
  std::optional<size_t> largest;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const auto& [stat, used] = candidates[i];
    if (stat.is_being_killed() && !stat.is_dead() && stat.state != 'D') return std::nullopt;
    if (!stat.is_being_killed() && used > (largest ? candidates[*largest].used : 0)) largest = i;
  }
  return largest;
}

}  // namespace jobhook::job
