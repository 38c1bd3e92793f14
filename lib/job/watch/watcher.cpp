#include "lib/job/watch/watcher.h"

#include <csignal>

#include "lib/job/end/stop.h"
#include "lib/job/end/teardown.h"
#include "lib/job/trace/tracer.h"
#include "lib/job/watch/pace.h"
#include "lib/process/spared.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"

namespace jobhook::job {
namespace {

constexpr sys::Instant kNever = sys::Instant::max();

Run open_watched_run(const sys::User& user, const std::string& name) {
  auto run = Run::open(StateDir::find(user), name);
  if (!run) sys::fail("the state of run {} has gone", name);
  return std::move(*run);
}

bool has_running_container(const Run& run) {
  return std::ranges::any_of(run.tasks(), [](const TaskState& task) {
    return task.kind == Kind::kContainer && !task.is_reservation();
  });
}

sys::Instant kill_time(const RunState& run, const Stopping& stop) {
  return stop.reason == record::StopReason::kOutOfMemory ? stop.since : stop.since + run.grace;
}

}  // namespace

Watcher::Watcher(const sys::User& user, const TaskRef& ref, const sys::Post& post, bool has_gap)
    : run_{open_watched_run(user, ref.run)}, task_{run_.task(ref.task).value()}, post_{post} {
  if (task_.init) {
    init_ = process::Process::open(*task_.init);
    observer_.emplace(run_, task_, has_gap);
  }
  // The shortest tasks are over before a leader could do anything for them. Whoever needs one rings for it.
  next_candidacy_ = sys::now() + (has_gap || task_.is_sampled() ? 0ms : 30ms);
  triggers_.push_back({std::nullopt, run_.state.deadline, run_.state.owner});
  if (const auto step = task_.init ? run_.step(task_.step) : std::nullopt)
    triggers_.push_back({step->name, step->deadline, step->owner});
  for (Trigger& trigger : triggers_) {
    if (trigger.owner) trigger.owner_process = process::Process::open(*trigger.owner);
  }
  if (task_.kind == Kind::kCommand) asker_ = process::Process::open(task_.asker.value());
  if (task_.placement == Placement::kElsewhere || (task_.is_moved && task_.leaf_inode && task_.leaf)) {
    keeper_.emplace(run_, task_);
    tend_leaf();  // Before the workload's first instruction.
  }
}

sys::Instant Watcher::tend_leaf() {
  if (!keeper_) return kNever;
  const sys::Instant next = keeper_->tend();
  if (observer_) observer_->note_leaf_limit(keeper_->memory_limit());
  return next;
}

void Watcher::refresh() {
  run_.reload();
  const auto old_marks = task_.marks;
  if (auto stored = run_.task(task_.id)) task_ = std::move(*stored);
  if (observer_ && task_.marks != old_marks) {
    observer_->hand_over();
    observer_.emplace(run_, task_, false);
  }
  run_.dir().remove(handover_of(task_.id));
  if (keeper_) keeper_->refresh(run_);
  if (run_.state.trace && run_.state.trace->parent == task_.id) launch_tracer(run_);
  next_candidacy_ = {};
}

bool Watcher::is_done() const {
  if (!task_.init) return task_.stop || !run_.exists();
  return !init_ || init_->has_exited() || (task_.stop && sys::now() >= kill_time(run_.state, *task_.stop));
}

sys::Instant Watcher::check_triggers() {
  sys::Instant next = kNever;
  std::erase_if(triggers_, [&](const Trigger& trigger) {
    const bool owner_is_gone =
        trigger.owner && (!trigger.owner_process || trigger.owner_process->has_exited());
    if (!owner_is_gone && sys::now() < trigger.deadline.value_or(kNever)) {
      next = std::min(next, trigger.deadline.value_or(kNever));
      return false;
    }
    request_stop(run_, trigger.step,
                 owner_is_gone ? record::StopReason::kOwner : record::StopReason::kTimeout);
    refresh();
    return true;
  });
  // A command goes with the `jobhook run` that stands for it, even in a job that is another's.
  if (task_.kind == Kind::kCommand && !task_.stop && (!asker_ || asker_->has_exited())) {
    asker_.reset();
    const sys::Lock lock = run_.lock();
    task_.stop = {record::StopReason::kOwner, sys::now()};
    run_.save(task_);
  }
  return next;
}

sys::Instant Watcher::carry_out_stop() {
  if (!task_.stop || !observer_) return kNever;
  if (!has_sent_term_) {
    // An engine's client is a host process, and should live to see its container stop.
    const bool waits_for_containers = task_.kind == Kind::kCommand && run_.state.is_ending &&
                                      sys::now() < task_.stop->since + run_.state.grace / 2 &&
                                      has_running_container(run_);
    if (waits_for_containers) return sys::now() + 20ms;
    has_sent_term_ = true;
    observer_->members().signal(SIGTERM);
    observer_->members().signal(SIGCONT);
  }
  return kill_time(run_.state, *task_.stop);
}

sys::Instant Watcher::lead() {
  if (!leader_ && sys::now() >= next_candidacy_) {
    next_candidacy_ = next_beat();
    if (auto post = sys::Post::take(run_.dir(), kLeaderPost)) leader_.emplace(run_, std::move(*post));
  }
  return leader_ ? leader_->tick() : next_candidacy_;
}

sys::Instant Watcher::tick() {
  sys::Instant next = kNever;
  // One duty's failure must keep the watcher from none of the others, nor make it spin.
  const auto perform = [&](auto duty) {
    if (!record::attempt([&] { next = std::min(next, duty()); })) std::this_thread::sleep_for(100ms);
  };
  perform([&] { return check_triggers(); });
  perform([&] { return carry_out_stop(); });
  perform([&] { return tend_leaf(); });
  if (observer_) perform([&] { return observer_->tick(); });
  perform([&] { return lead(); });
  return std::min(next, next_beat());
}

void Watcher::wait(sys::Instant until) {
  sys::PollSet set{{.fd = post_.fd(), .events = POLLIN}};
  const auto add = [&](const auto& source) {
    if (source) set.push_back({.fd = source->fd(), .events = POLLIN});
  };
  if (!is_finishing_) add(init_);
  if (!task_.stop) add(asker_);
  add(reaper_);
  for (const Trigger& trigger : triggers_) add(trigger.owner_process);
  if (observer_) observer_->add_to(set);
  if (keeper_) keeper_->add_to(set);
  if (leader_) leader_->add_to(set);
  sys::poll_until(set, until);
  if (reaper_) reaper_->reap(observer_->meter());
  if (sys::drain(post_.fd())) record::attempt([&] { refresh(); });
}

// Only then is it plain which of the command's processes were serving a container, and which are leftovers.
void Watcher::end_containers_first() {
  constexpr sys::Duration kEnginePatience = 5s;
  if (task_.ends_job) request_stop(run_, std::nullopt, record::StopReason::kOwner);
  if (!run_.state.is_ending || !has_running_container(run_)) return;
  const sys::Instant deadline = sys::now() + run_.state.grace + kEnginePatience;
  while (has_running_container(run_) && sys::now() < deadline) wait(std::min(tick(), sys::now() + 10ms));
  const auto is_busy = [](const process::Stat& stat) {
    return !stat.is_dead() && (process::minds_container(stat) || stat.name == "podman");
  };
  while (sys::now() < deadline && std::ranges::any_of(process::descendants(::getpid()), is_busy))
    wait(sys::now() + 20ms);
}

void Watcher::finish() {
  is_finishing_ = true;
  if (init_ && !reaper_) observer_->meter().note_exit_of_init();
  if (reaper_) reaper_->reap(observer_->meter());
  if (task_.kind == Kind::kCommand && (!init_ || init_->has_exited()))
    record::attempt([&] { end_containers_first(); });
  if (leader_) {
    record::attempt([&] { leader_->resign(); });
    leader_.reset();
    record::attempt([&] { ring_leader(run_); });
  }
  if (!observer_) return withdraw(run_, task_);
  // What was asked just before init died may not have been heard yet.
  record::attempt([&] { task_ = run_.task(task_.id).value_or(task_); });
  tear_down(
      run_, task_, *observer_,
      [&]() -> std::optional<int> {
        if (!init_ || !init_->wait_for_exit(sys::now() + 1s)) return std::nullopt;
        if (!reaper_) return init_->wait_status();
        reaper_->reap(observer_->meter());
        return reaper_->status();
      },
      init_.has_value());
}

std::optional<int> Watcher::watch() {
  while (!is_done()) {
    const sys::Instant next = tick();
    if (!is_done()) wait(next);
  }
  record::attempt([&] { finish(); });
  if (!reaper_) return std::nullopt;
  reaper_->reap(observer_->meter());
  return reaper_->status();
}

}  // namespace jobhook::job
