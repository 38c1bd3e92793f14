#include "lib/job/watch/watcher.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "lib/job/cgroups/detach.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/end/stop.h"
#include "lib/job/end/teardown.h"
#include "lib/job/members/extern_step.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/trace/tracer.h"
#include "lib/job/usage/pace.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/names.h"

namespace jobhook::job {
namespace {

constexpr sys::Instant kNever = sys::Instant::max();
constexpr sys::Duration kEnginePatience = 5s;

bool has_exited(const std::optional<process::Process>& process) { return !process || process->has_exited(); }

// A scheduler ends its cgroup as a whole, and only a watcher that is in it hears that it was the scheduler.
bool shares_schedulers_cgroup(const Run& run, const std::string& task_id) {
  const std::string own = cgroup::Path::own().memory();
  const auto task = launcher::is_scheduler_cgroup(own) ? run.task(task_id) : std::nullopt;
  return task && task->is<Container>() &&
         cgroup::Path::of_process(task->as<Workload>()->init.pid).memory() == own;
}

}  // namespace

Watcher::Watcher(const sys::User& user, const TaskRef& ref, const sys::FifoLock& watch_lock, bool has_gap)
    : run_{Run::reopen(user, ref.run)}, task_{run_.task(ref.task).value()}, watch_lock_{watch_lock} {
  // The shortest tasks are over before a leader could do anything for them. Whoever needs one asks for it.
  next_try_to_lead_ = sys::now() + (has_gap || task_.placement().is_sampled() ? 0ms : 30ms);
  const auto add_trigger = [&](std::optional<std::string> step, LevelState level) {
    // One in another pid namespace is for the watchers there.
    if (level.owner && !level.owner->is_local()) level.owner.reset();
    triggers_.push_back(
        {std::move(step), level, level.owner ? process::Process::open(*level.owner) : std::nullopt});
  };
  add_trigger(std::nullopt, run_.state);
  if (const auto* hold = task_.as<Hold>()) {
    if (hold->sandbox) init_ = process::Process::open(hold->sandbox->init);
    return;
  }
  add_trigger(task_.step, run_.step_of(task_));
  if (task_.as<Workload>()->launch &&
      launcher::is_scheduler_cgroup(cgroup::Path::of_process(::getpid()).memory()))
    take_schedulers_signals();
  init_ = process::Process::open(task_.as<Workload>()->init);
  if (const auto* command = task_.as<HostCommand>()) caller_ = process::Process::open(command->caller);
  recorder_.emplace(run_, task_, has_gap);
  if (const cgroup::Cgroup leaf = open_leaf(task_)) {
    mirror_.emplace(run_, task_, leaf);
    if (task_.is<Container>() && task_.placement().kind == Placement::Kind::kInJob)
      weights_.emplace(task_, leaf);
  }
  const Placement& placement = task_.placement();
  if (auto origin = placement.is_moved && placement.origin_inode ? open_origin(placement) : cgroup::Cgroup{})
    left_cgroup_.emplace(task_, std::move(origin));
  record::attempt([&] { keep_limits(); });  // Before the workload's first instruction.
}

// A scheduler signals every process in its cgroup, also just to warn them.
void Watcher::take_schedulers_signals() {
  sigset_t signals;
  ::sigfillset(&signals);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGTERM);
  schedulers_signals_ = sys::Fd{::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC)};
}

void Watcher::note_termination() {
  const sys::Lock lock = run_.lock();
  reload_task();
  task_.as<Workload>()->signalled = {SIGTERM, sys::now()};
  if (run_.task(task_.id)) run_.save(task_);
}

// Ctrl-C reaches the command and `jobhook run` at once, and only the second can tell that it was one.
void Watcher::await_interrupt() {
  if (task_.stop || has_exited(caller_)) return;
  sys::wait_until(sys::now() + 1s, [&] { return !process::is_pending(caller_->pid(), kInterrupts); });
  const auto lock = run_.try_lock(1s);  // It has this while it takes the signal and notes it.
}

// Only the task's end shows whether the signal has stopped it, so this is not recorded until then.
void Watcher::look_if_signalled() {
  constexpr sys::Duration kTimeToTell = 100ms;
  const auto sent = recorder_ ? task_.as<Workload>()->signalled : std::nullopt;
  // A second Ctrl-C would find only those that are still cleaning up.
  if (!sent || (signalled_at_ && sent->at <= *signalled_at_ + run_.state.grace)) return;
  signalled_at_ = sent->at;
  before_signal_ = recorder_->look_before_stop(sent->at - kTimeToTell);
}

void Watcher::become_reaper(JoinBuildStep join) {
  reaper_.emplace(task_.as<Workload>()->init.pid);
  escapes_.emplace(run_, task_, std::move(join));
}

sys::Instant Watcher::keep_limits() {
  const auto written = mirror_ ? recorder_->mirror().written : std::nullopt;
  const sys::Instant next = mirror_ ? mirror_->tick(run_, recorder_->mirror()) : kNever;
  // Otherwise a successor would take it for the engine's. The first is saved with the first sample.
  if (written && written != recorder_->mirror().written) recorder_->save();
  return left_cgroup_ ? std::min(next, left_cgroup_->tick()) : next;
}

void Watcher::reload_task() {
  const auto stop = task_.stop;
  if (auto stored = run_.task(task_.id)) task_ = std::move(*stored);
  if (!task_.stop) task_.stop = stop;
}

void Watcher::refresh() {
  run_.reload();
  for (Trigger& trigger : triggers_) {
    if (!trigger.step) trigger.level.deadline = run_.state.deadline;
  }
  reload_task();
  if (recorder_ && task_.placement().selector != recorder_->task().placement().selector) {
    recorder_->hand_over();
    recorder_.emplace(run_, task_, false);
  }
  if (mirror_) mirror_->refresh(run_);
  if (left_cgroup_) left_cgroup_->refresh();
  record::attempt([&] { keep_limits(); });
  record::attempt([&] { look_if_signalled(); });
  run_.dir().remove(handover_file(task_.id));
  if (run_.state.trace && run_.state.trace->parent == task_.id) launch_tracer(run_);
  next_try_to_lead_ = {};
}

// A command that had to wait for the containers has the whole grace time too.
sys::Instant Watcher::kill_time() const {
  const Stopping& stop = task_.stop.value();
  const bool has_waited = task_.is<HostCommand>() && stop.follows_containers;
  return job::kill_time(
      run_.state,
      {stop.reason, has_waited ? asked_to_stop_.value_or(stop.since + run_.state.grace / 2) : stop.since});
}

bool Watcher::is_done() const {
  if (const auto* hold = task_.as<Hold>())
    return task_.stop || !run_.exists() || (hold->sandbox && has_exited(init_));
  return has_exited(init_) || (task_.stop && sys::now() >= kill_time());
}

sys::Instant Watcher::confirm_start() {
  if (!init_ || !recorder_ || task_.as<Workload>()->adoptees.empty()) return kNever;
  const auto stat = process::read_stat(init_->pid());
  if (!stat || stat->start_time != init_->stat().start_time || stat->has_not_executed())
    return due_in(std::max<sys::Duration>((sys::now() - task_.since) / 50, 1ms));
  const sys::Lock lock = run_.lock();
  reload_task();
  task_.as<Workload>()->adoptees.clear();
  run_.save(task_);
  return kNever;
}

// The task stops even if nothing can be saved.
void Watcher::stop_alone(record::StopReason reason) {
  if (!task_.stop) task_.stop = {reason, sys::now()};
  record::attempt([&] {
    const sys::Lock lock = run_.lock();
    reload_task();
    run_.save(task_);
  });
}

// Once the job is ending it gains none, so only the first call reads every task.
bool Watcher::has_running_container() {
  if (task_.stop && !task_.stop->follows_containers) return false;
  if (!containers_) {
    std::vector<std::string> ids;
    for (const Task& task : run_.tasks()) {
      if (task.is<Container>()) ids.push_back(task.id);
    }
    containers_ = std::move(ids);
  }
  while (!containers_->empty() && !run_.task(containers_->back())) containers_->pop_back();
  return !containers_->empty();
}

// slurmstepd outlives a step's last task for as long as an engine's client, which may have left its cgroup,
// has the step's output open. That client in turn waits for its container.
bool Watcher::has_lost_owner(const Trigger& trigger) {
  if (has_exited(trigger.owner)) return true;
  if (!trigger.step || sys::now() < next_look_at_owner_) return false;
  next_look_at_owner_ = next_wake_up();
  return !process::may_have_children(trigger.owner->pid());
}

sys::Instant Watcher::check_triggers() {
  sys::Instant next = kNever;
  std::erase_if(triggers_, [&](const Trigger& trigger) {
    const auto reason = due_stop(trigger.level, has_lost_owner(trigger), sys::now());
    if (!reason) {
      next = std::min(next, trigger.level.deadline.value_or(kNever));
      return false;
    }
    const bool is_saved = record::attempt([&] {
      request_stop(run_, trigger.step, *reason, task_.id);
      refresh();
    });
    if (!is_saved) stop_alone(*reason);
    return true;
  });
  // A command goes with the `jobhook run` that stands for it, even in a job that is another's.
  if (task_.is<HostCommand>() && !task_.stop && has_exited(caller_)) {
    caller_.reset();
    stop_alone(record::StopReason::kOwner);
  }
  return next;
}

// Only once the task has its signal, since the record may hang.
void Watcher::record_look_before_stop() {
  if (const auto seen = std::exchange(before_stop_, std::nullopt)) run_.record(*seen);
}

sys::Instant Watcher::carry_out_stop() {
  if (!task_.stop || !recorder_) return kNever;
  if (!std::exchange(has_looked_before_stop_, true) && task_.stop->reason != record::StopReason::kOutOfMemory)
    record::attempt([&] { before_stop_ = recorder_->look_before_stop(); });
  if (!asked_to_stop_) {
    // An engine's client is a host process, and should live to see its container stop.
    const bool waits_for_containers = task_.is<HostCommand>() && run_.state.is_ending &&
                                      sys::now() < task_.stop->since + run_.state.grace / 2 &&
                                      has_running_container();
    if (waits_for_containers) return sys::now() + 20ms;
    // An init with a signal of its own, such as systemd, stops the others in its own order.
    const auto* container = task_.as<Container>();
    if (container != nullptr && container->stop_signal && init_) {
      init_->signal(*container->stop_signal);
    } else {
      signal_once(run_, recorder_->processes(), SIGTERM,
                  [](const Task& task) { return task.stop.has_value(); });
    }
    asked_to_stop_ = sys::now();
    if (escapes_) escapes_->signal_strays(SIGTERM);
    recorder_->processes().resume();
  }
  record_look_before_stop();
  return kill_time();
}

sys::Instant Watcher::lead() {
  // A new leader reads every task, and most that are stopped are gone at once.
  if (!leader_ && task_.stop) next_try_to_lead_ = std::max(next_try_to_lead_, task_.stop->since + 500ms);
  if (!leader_ && sys::now() >= next_try_to_lead_) {
    next_try_to_lead_ = next_wake_up();
    if (auto lock = sys::FifoLock::try_lock(run_.dir(), kLeaderLock)) leader_.emplace(run_, std::move(*lock));
  }
  return leader_ ? leader_->tick() : next_try_to_lead_;
}

sys::Instant Watcher::tick() {
  sys::Instant next = kNever;
  // One duty's failure must keep the watcher from none of the others, nor make it spin.
  const auto perform = [&](auto duty) {
    if (!record::attempt([&] { next = std::min(next, duty()); })) std::this_thread::sleep_for(100ms);
  };
  perform([&] { return confirm_start(); });
  perform([&] { return check_triggers(); });
  perform([&] { return carry_out_stop(); });
  perform([&] { return keep_limits(); });
  if (weights_) perform([&] { return weights_->tick(run_); });
  if (recorder_) perform([&] { return recorder_->tick(); });
  if (escapes_) perform([&] { return escapes_->tick(); });
  perform([&] { return lead(); });
  return std::min(next, next_wake_up());
}

void Watcher::wait(sys::Instant until) {
  sys::PollSet set{{.fd = watch_lock_.fd(), .events = POLLIN}};
  const auto add = [&](const auto& source) {
    if (source) set.push_back({.fd = source->fd(), .events = POLLIN});
  };
  if (!is_finishing_) add(init_);
  if (!task_.stop) add(caller_);
  add(reaper_);
  add(escapes_);
  add(left_cgroup_);
  set.push_back({.fd = schedulers_signals_.get(), .events = POLLIN});
  for (const Trigger& trigger : triggers_) add(trigger.owner);
  if (recorder_) recorder_->oom_source().add_to(set);
  if (leader_) leader_->add_to(set);
  sys::poll_until(set, until);
  record::attempt([&] {
    if (schedulers_signals_ && sys::drain(schedulers_signals_.get())) note_termination();
    confirm_start();
    if (reaper_) reaper_->reap(recorder_->meter());
  });
  if (sys::drain(watch_lock_.fd())) record::attempt([&] { refresh(); });
}

void Watcher::stop_engine_service() {
  const auto& identity = task_.as<HostCommand>()->engine_service;
  const auto service = identity ? process::Process::open(*identity) : std::nullopt;
  if (!service || !service->signal(SIGTERM)) return;
  const sys::Instant deadline = sys::now() + run_.state.grace + kEnginePatience;
  while (!service->has_exited() && sys::now() < deadline) wait(std::min(tick(), sys::now() + 10ms));
  service->signal(SIGKILL);
}

// Only then is it plain which of the command's processes were serving a container, and which are leftovers.
void Watcher::end_containers_first() {
  if (task_.as<HostCommand>()->ends_job)
    request_stop(run_, std::nullopt, record::StopReason::kOwner, task_.id);
  if (!run_.state.is_ending || !has_running_container()) return stop_engine_service();
  const sys::Instant deadline = sys::now() + run_.state.grace + kEnginePatience;
  while (has_running_container() && sys::now() < deadline) wait(std::min(tick(), sys::now() + 10ms));
  stop_engine_service();
  const auto is_busy = [](const process::Stat& stat) {
    return !stat.is_dead() && traits_of(stat).works_after_exit;
  };
  while (sys::now() < deadline && std::ranges::any_of(process::own_descendants(), is_busy))
    wait(std::min(tick(), sys::now() + 20ms));
}

// Init has exited. The others of a task that is being stopped have the rest of the grace time. A command's
// have a moment in any case, since helpers such as Python's resource tracker clean up once their parent has
// gone.
void Watcher::let_processes_exit() {
  constexpr sys::Duration kTimeToFollow = 500ms;
  reload_task();
  if (task_.dies_with_init() || (!task_.stop && !task_.is<HostCommand>())) return;
  if (task_.stop && task_.is<Container>() && task_.as<Container>()->stop_signal)
    recorder_->processes().signal(SIGTERM);
  const sys::Instant began = sys::now();
  while (sys::now() < (task_.stop ? kill_time() : began + kTimeToFollow)) {
    if (!task_.stop && keep_daemons(run_, task_, recorder_->processes())) refresh();
    if (std::ranges::all_of(recorder_->processes().list(), &process::Stat::is_dead)) return;
    wait(std::min(tick(), sys::now() + std::clamp<sys::Duration>((sys::now() - began) / 4, 2ms, 50ms)));
  }
}

void Watcher::finish() {
  is_finishing_ = true;
  record::attempt([&] {
    if (init_ && recorder_ && !reaper_) recorder_->meter().note_exit_of_init();
    if (reaper_) reaper_->reap(recorder_->meter());
  });
  record::attempt([&] {
    await_interrupt();
    reload_task();
    look_if_signalled();
  });
  if (task_.is<HostCommand>() && has_exited(init_)) record::attempt([&] { end_containers_first(); });
  if (recorder_ && has_exited(init_)) record::attempt([&] { let_processes_exit(); });
  if (!has_looked_before_stop_) before_stop_ = std::move(before_signal_);
  record::attempt([&] { record_look_before_stop(); });
  if (escapes_) record::attempt([&] { escapes_->kill_strays(); });
  if (mirror_) record::attempt([&] { mirror_->pass_on_hits(run_, recorder_->mirror()); });
  if (leader_) {
    record::attempt([&] { leader_->resign(); });
    leader_.reset();
    record::attempt([&] { run_.notify_leader(); });
  }
  if (!run_.task(task_.id)) return finish_if_idle(run_);
  if (!recorder_) return withdraw(run_, task_);
  // What was asked just before init died may not have been heard yet.
  record::attempt([&] { reload_task(); });
  const auto wait_status = [&]() -> std::optional<int> {
    if (!init_ || !init_->wait_for_exit(sys::now() + 1s)) return std::nullopt;
    return reaper_ ? reaper_->reap(recorder_->meter()) : init_->wait_status();
  };
  tear_down(run_, task_, *recorder_, wait_status, init_.has_value());
}

std::optional<int> Watcher::watch() {
  while (!is_done()) {
    const sys::Instant next = tick();
    if (!is_done()) wait(next);
  }
  // Whatever made it fail may pass, and nobody else may come to finish the work.
  for (int tries = 3; tries > 0 && !record::attempt([&] { finish(); }); --tries)
    std::this_thread::sleep_for(100ms);
  return reaper_ ? reaper_->reap(recorder_->meter()) : std::nullopt;
}

void spawn_watcher(const Run& run, const std::string& task_id, const sys::FifoLock& watch_lock,
                   bool has_gap) {
  sys::spawn_background("watch the task", [&](const sys::Ready& ready, int ready_fd) {
    detach(run.user(), {watch_lock.fd(), ready_fd}, kWatcherName, {}, shares_schedulers_cgroup(run, task_id));
    if (has_gap) process::disown_ancestors();
    Watcher watcher{run.user(), {run.name(), task_id}, watch_lock, has_gap};
    ready();
    watcher.watch();
  });
}

}  // namespace jobhook::job
