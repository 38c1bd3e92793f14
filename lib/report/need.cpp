#include "lib/report/need.h"

#include <algorithm>

#include "lib/report/allocation.h"
#include "lib/report/asking.h"
#include "lib/report/processes.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

constexpr double kHeadroom = 1.25;
// The peak without cache is sampled, and so can miss a spike.
constexpr double kHeadroomWithoutCache = 1.5;
// The least limit that works is seldom below the peak, and advice is to stay within twice that.
constexpr double kMostForOverlap = 1.6;

}  // namespace

bool sees_limits(const RunRecord& run, const TaskRecord& task) {
  return !sys::has(task.start.tracking, "process-tree") || is_allocation(run);
}

std::optional<Need> need_of(const RunRecord& run, const record::MemoryUsage& memory,
                            const std::vector<const TaskRecord*>& tasks) {
  const auto peak = static_cast<double>(memory.peak.value_or(memory.peak_without_cache.value_or(0)));
  const double own = memory.peak_without_cache ? static_cast<double>(*memory.peak_without_cache) : peak;
  if (own < kLeastLimit) return std::nullopt;

  std::vector<record::Process> processes;
  for (const TaskRecord* task : tasks) {
    if (task->processes) processes.insert(processes.end(), task->processes->begin(), task->processes->end());
  }
  // The kernel drops cache to make room, but a program crawls without the files that it has mapped.
  double mapped = 0;
  for (const record::Process& process : processes)
    mapped = std::max(mapped, static_cast<double>(process.mapped.value_or(0)));
  Need need{std::min(kHeadroom * peak, std::max(kHeadroomWithoutCache * own, kHeadroom * own + mapped))};
  need.bytes = std::max(need.bytes, std::min(static_cast<double>(unluckiest_peak(std::move(processes))),
                                             kMostForOverlap * own));

  for (const TaskRecord* task : tasks) {
    for (const HeapUse& heap : sees_limits(run, *task) ? heaps_of(*task) : std::vector<HeapUse>{}) {
      if (heap.limit_needed() > need.bytes) need = {heap.limit_needed(), heap};
    }
  }
  return need;
}

}  // namespace jobhook::report
