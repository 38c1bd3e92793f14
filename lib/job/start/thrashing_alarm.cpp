#include "lib/job/start/thrashing_alarm.h"

#include <utility>

#include "lib/cgroup/limits.h"
#include "lib/cgroup/memory_use.h"
#include "lib/job/model/tree.h"

namespace jobhook::job {

ThrashingAlarm::ThrashingAlarm(const Run& run, const std::string& step, bool is_nested, OnThrashing tell)
    : tell_{std::move(tell)} {
  const auto& tree = run.state.tree;
  if (tree) levels_.push_back({step, cgroup::Cgroup::at(step_path(*tree, step))});
  if (is_nested) return;
  if (tree) levels_.push_back({std::nullopt, cgroup::Cgroup::at(tree->job)});
  if (run.state.allocation)
    levels_.push_back({std::nullopt, cgroup::Cgroup::at(run.state.allocation->cgroup)});
}

void ThrashingAlarm::check() {
  if (!tell_ || sys::now() < next_check_) return;
  next_check_ = sys::now() + 900ms;
  for (Level& level : levels_) {
    const auto limit = cgroup::read_memory_limit(level.cgroup);
    const auto use = limit ? cgroup::read_memory(level.cgroup) : std::nullopt;
    if (!use || !use->reread) continue;
    if (const auto thrashing = level.detector.update({*limit, use->current, *use->reread}, sys::now()))
      return std::exchange(tell_, {})({*thrashing, level.step, *limit});
  }
}

}  // namespace jobhook::job
