#include "lib/job/watch/triggers.h"

#include <algorithm>
#include "lib/job/model/life_cycle.h"
#include "lib/job/usage/pace.h"
#include "lib/job/watch/schedule.h"
#include "lib/process/tree.h"

namespace jobhook::job {

Triggers::Triggers(const RunState& run, const StepState& step, const Task& task)
    : is_dependent_{task.is_dependent} {
  add(std::nullopt, run);
  if (!task.is<Hold>()) add(step.name, step);
}

void Triggers::add(std::optional<std::string> step, LevelState level) {
  // One in another pid namespace is for the watchers there.
  if (level.owner && !level.owner->is_local()) level.owner.reset();
  auto owner = level.owner ? process::Pidfd::open(*level.owner) : std::nullopt;
  triggers_.push_back({std::move(step), std::move(level), std::move(owner)});
}

void Triggers::add_to(sys::PollSet& set) const {
  if (keeper_) add_readable(set, keeper_->fd());
  for (const Trigger& trigger : triggers_) {
    if (trigger.owner) add_readable(set, trigger.owner->fd());
  }
}

void Triggers::refresh(const RunState& run) {
  for (Trigger& trigger : triggers_) {
    if (!trigger.step) trigger.level.deadline = run.deadline;
  }
}

// The last owner's own watcher stops the job. This is for when that is dead, or the last is a container.
bool Triggers::has_lost_keeper(const Run& run) {
  if (!is_dependent_ || (keeper_ && !keeper_->has_exited())) return false;
  keeper_.reset();
  if (sys::now() < run.state.restored_at) return false;
  auto task = run.keeper();
  if (!task) {
    // Another owner may be joining under the lock just now. Whoever keeps it for long is not.
    const auto lock = run.try_lock(0s);
    task = run.keeper();
    unkept_since_ = unkept_since_.value_or(sys::now());
    if (!task) {
      is_dependent_ = !lock && sys::now() < *unkept_since_ + 1s;
      return !is_dependent_;
    }
  }
  unkept_since_.reset();
  const auto process = task->visit([](const HostCommand& command) { return std::optional{command.caller}; },
                                   [](const Container& container) { return std::optional{container.init}; },
                                   [](const auto&) { return std::optional<process::Identity>{}; });
  if (process && process->is_local()) keeper_ = process::Pidfd::open(*process);
  return false;
}

std::vector<Triggers::Fired> Triggers::take_due(const Run& run) {
  std::vector<Fired> fired;
  for (const Trigger& trigger : triggers_) {
    // slurmstepd outlives a step's last task for as long as an engine's client, which may have left its
    // cgroup, has the step's output open. That client in turn waits for its container.
    const bool has_lost_owner = !trigger.owner || trigger.owner->has_exited() ||
                                (trigger.step && !process::may_have_children(trigger.owner->pid()));
    if (const auto reason = due_stop(trigger.level, has_lost_owner, sys::now()))
      fired.push_back({trigger.step, *reason});
  }
  if (has_lost_keeper(run)) fired.push_back({std::nullopt, record::StopReason::kOwner});
  std::erase_if(triggers_, [&](const Trigger& trigger) {
    return std::ranges::count(fired, trigger.step, &Fired::step) > 0;
  });
  return fired;
}

sys::Instant Triggers::next() const {
  sys::Instant next = is_dependent_ && unkept_since_ ? sys::now() + 20ms : next_wake_up();
  for (const Trigger& trigger : triggers_) next = std::min(next, trigger.level.deadline.value_or(next));
  return next;
}

}  // namespace jobhook::job
