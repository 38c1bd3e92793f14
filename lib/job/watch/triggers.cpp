#include "lib/job/watch/triggers.h"

#include <algorithm>
#include "lib/job/model/life_cycle.h"
#include "lib/job/usage/pace.h"
#include "lib/job/watch/schedule.h"
#include "lib/process/tree.h"

namespace jobhook::job {

Triggers::Triggers(const RunState& run, const StepState* step) {
  add(std::nullopt, run);
  if (step != nullptr) add(step->name, *step);
}

void Triggers::add(std::optional<std::string> step, LevelState level) {
  // One in another pid namespace is for the watchers there.
  if (level.owner && !level.owner->is_local()) level.owner.reset();
  auto owner = level.owner ? process::Pidfd::open(*level.owner) : std::nullopt;
  triggers_.push_back({std::move(step), std::move(level), std::move(owner)});
}

void Triggers::add_to(sys::PollSet& set) const {
  for (const Trigger& trigger : triggers_) {
    if (trigger.owner) add_readable(set, trigger.owner->fd());
  }
}

void Triggers::refresh(const RunState& run) {
  for (Trigger& trigger : triggers_) {
    if (!trigger.step) trigger.level.deadline = run.deadline;
  }
}

std::vector<Triggers::Fired> Triggers::take_due() {
  std::vector<Fired> fired;
  for (const Trigger& trigger : triggers_) {
    // slurmstepd outlives a step's last task for as long as an engine's client, which may have left its
    // cgroup, has the step's output open. That client in turn waits for its container.
    const bool has_lost_owner = !trigger.owner || trigger.owner->has_exited() ||
                                (trigger.step && !process::may_have_children(trigger.owner->pid()));
    if (const auto reason = due_stop(trigger.level, has_lost_owner, sys::now()))
      fired.push_back({trigger.step, *reason});
  }
  std::erase_if(triggers_, [&](const Trigger& trigger) {
    return std::ranges::count(fired, trigger.step, &Fired::step) > 0;
  });
  return fired;
}

sys::Instant Triggers::next() const {
  sys::Instant next = Schedule::kNever;
  for (const Trigger& trigger : triggers_) {
    next = std::min(next, trigger.level.deadline.value_or(next));
    if (trigger.step && trigger.owner) next = std::min(next, next_wake_up());
  }
  return next;
}

}  // namespace jobhook::job
