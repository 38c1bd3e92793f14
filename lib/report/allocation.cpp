#include "lib/report/allocation.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

namespace jobhook::report {
namespace {

template <typename T>
void put_first(std::vector<T>& later, std::vector<T>& earlier) {
  later.insert(later.begin(), std::make_move_iterator(earlier.begin()),
               std::make_move_iterator(earlier.end()));
}

void include_earlier(Level& later, const Level& earlier) {
  include(later.usage, earlier.usage);
  for (const auto hits : {&record::MemoryUsage::limit_hits, &record::MemoryUsage::swap_limit_hits}) {
    if (const auto& more = earlier.usage.memory.*hits)
      later.usage.memory.*hits = (later.usage.memory.*hits).value_or(0) + *more;
  }
  later.timed_out |= earlier.timed_out;
}

// Each run has numbered the step's tasks from 0.
void include_earlier_step(RunRecord& later, Step& step, Step earlier) {
  const int taken = earlier.tasks.empty() ? 0 : earlier.tasks.back().start.task + 1;
  for (TaskRecord& task : step.tasks) task.start.task += taken;
  for (Kill& kill : later.oom_kills) {
    if (kill.step == step.name && kill.task) *kill.task += taken;
  }
  include_earlier(step, earlier);
  put_first(step.tasks, earlier.tasks);
  if (!step.adopted) step.adopted = std::move(earlier.adopted);
}

}  // namespace

bool is_allocation(const RunRecord& run) {
  return run.launcher && run.launcher->system == "slurm" &&
         run.job == std::string{kSlurmPrefix} + run.launcher->job;
}

void prepend(RunRecord& later, RunRecord earlier) {
  std::vector<Step> first_steps;
  for (Step& step : earlier.steps) {
    const auto same = std::ranges::find(later.steps, step.name, &Step::name);
    same == later.steps.end() ? first_steps.push_back(std::move(step))
                              : include_earlier_step(later, *same, std::move(step));
  }
  put_first(later.steps, first_steps);
  include_earlier(later, earlier);
  later.started_at = earlier.started_at;
  later.lost |= earlier.lost;
  later.notes_escapes &= earlier.notes_escapes;
  record::raise(later.allocation_peak, earlier.allocation_peak);
  record::raise(later.allocated_cpus, earlier.allocated_cpus);
  put_first(later.oom_kills, earlier.oom_kills);
  put_first(later.sent_warnings, earlier.sent_warnings);
  put_first(later.escapes, earlier.escapes);
  put_first(later.segments, earlier.segments);
  put_first(later.adopted, earlier.adopted);
  put_first(later.warnings, earlier.warnings);
  if (!later.trace) later.trace = std::move(earlier.trace);
}

}  // namespace jobhook::report
