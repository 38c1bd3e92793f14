#include "lib/job/update.h"

#include "lib/config/units.h"
#include "lib/job/control.h"
#include "lib/job/end/stop.h"
#include "lib/job/state/levels.h"
#include "lib/job/watch/gauge.h"
#include "lib/job/watch/leader.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

[[noreturn]] void refuse_below(uint64_t memory, uint64_t held) {
  sys::refuse(
      "{} is below the {} that is in use and can't be reclaimed; give a higher limit, or free some memory "
      "first",
      config::size_text(memory), config::size_text(held));
}

// On v2 the kernel would accept the limit, and kill to meet it.
void set_level_limits(const Run& run, const std::string& path, const cgroup::Limits& limits) {
  const cgroup::Group group = cgroup::Group::at(path);
  const auto held = [&] { return cgroup::read_memory(group).value_or(cgroup::MemoryUse{}).without_cache(); };
  if (!cgroup::reclaim_to(group, *limits.memory, limits.swap > 0U)) refuse_below(*limits.memory, held());
  try {
    Levels{run}.make(path, limits);
  } catch (const sys::Error& error) {
    if (error.code() == EBUSY) refuse_below(*limits.memory, held());
    throw;
  }
}

}  // namespace

uint64_t held_by(const Run& run, const TaskState& task) {
  if (const auto use = cgroup::read_memory(metered_group(task))) return use->without_cache();
  return proportional_holding(Members{run, task}.list(), measure_area(run)).held;
}

void update_memory(Run& run, const std::optional<std::string>& step, uint64_t memory) {
  const sys::Lock lock = run.lock();
  if (run.state.is_ending)
    sys::refuse("job {} is ending, so its limits can't change", sys::quote(run.state.job));
  if (step == record::kExternStep) sys::refuse("the extern step has no limit of its own; update the job's");
  const std::vector<TaskState> tasks = running_tasks(run, step);
  if (!run.state.tree || std::ranges::any_of(tasks, &TaskState::is_sampled)) {
    const auto area = step ? std::nullopt : measure_area(run);
    uint64_t held = area ? area->bytes : 0;
    for (const TaskState& task : tasks) held += held_by(run, task);
    if (held > memory) refuse_below(memory, held);
  }

  const auto& tree = run.state.tree;
  if (step) {
    StepState stored = run.step(*step).value();
    const auto& launch = tasks.front().launch;
    if (launch && launch->step_limits.memory.value_or(memory) < memory) {
      sys::refuse("{} gave this step {}; ask it for more", launch->job.system,
                  config::size_text(*launch->step_limits.memory));
    }
    stored.memory = memory;
    if (tree) set_level_limits(run, step_path(*tree, *step), limits_of(stored));
    run.save(stored);
  } else {
    run.state.memory = memory;
    if (tree) set_level_limits(run, tree->job, limits_of(run.state));
    run.save();
  }
  run.record({record::to_line(record::Update{step, memory})});
  ring_watchers(run);
  ring_leader(run);
}

}  // namespace jobhook::job
