#include "lib/job/watch/watcher.h"

#include <sys/signalfd.h>
#include <unistd.h>
#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>
#include "lib/job/cgroups/detach.h"
#include "lib/job/end/stop.h"
#include "lib/job/end/teardown.h"
#include "lib/job/engines/programs.h"
#include "lib/job/members/extern_step.h"
#include "lib/job/members/unfinished.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/store/restarts.h"
#include "lib/job/trace/tracer.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/usage/pace.h"
#include "lib/launcher/launcher.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"

namespace jobhook::job {
namespace {

constexpr sys::Instant kNever = Schedule::kNever;

bool has_exited(const std::optional<process::Pidfd>& process) { return !process || process->has_exited(); }

// A scheduler ends its cgroup as a whole, and only a watcher that is in it hears that it was the scheduler.
bool shares_schedulers_cgroup(const Task& task) {
  const std::string own = cgroup::Path::own().memory();
  return launcher::is_scheduler_cgroup(own) && task.is<Container>() &&
         cgroup::Path::of_process(task.workload()->init.pid).memory() == own;
}

// For a duty that only its descriptors, or other duties, make due.
Schedule::Work on_demand(std::function<void()> work) {
  return [work = std::move(work)] {
    work();
    return kNever;
  };
}

}  // namespace

Watcher::Watcher(Run& run, const Task& task, const sys::FifoLock& watch_lock, bool has_gap)
    : run_{run},
      task_{task},
      step_{run.step_of(task)},
      watch_lock_{&watch_lock},
      state_{WatchState::of(task_, run.state.grace)},
      triggers_{run.state, step_, task} {
  run_.waits_for_lock = false;
  task_.visit(
      [&](const Hold& hold) {
        if (hold.sandbox) init_ = process::Pidfd::open(hold.sandbox->init);
      },
      [&](const HostCommand& command) {
        caller_ = process::Pidfd::open(command.caller);
        if (command.engine_service) service_ = process::Pidfd::open(*command.engine_service);
        watch_workload(command, has_gap);
      },
      [&](const Container& container) { watch_workload(container, has_gap); }, [](const auto&) {});

  schedule_.add(Duty::kRefresh, kNever, on_demand([this] { refresh(); }),
                [this](sys::PollSet& set) { add_readable(set, watch_lock_->fd()); });
  schedule_.add(
      Duty::kCourse, {}, [this] { return follow_course(); },
      [this](sys::PollSet& set) {
        if (init_ && state_.phase == Phase::kRunning && sys::now() >= run_.state.restored_at)
          add_readable(set, init_->fd());
      });
  schedule_.add(
      Duty::kTriggers, {}, [this] { return check_triggers(); },
      [this](sys::PollSet& set) {
        triggers_.add_to(set);
        if (caller_) add_readable(set, caller_->fd());
      });
  schedule_.add(Duty::kChanges, kNever, on_demand([this] { run_.make_changes(); }));
  // The shortest tasks are over before a leader could do anything for them. Whoever needs one asks for it.
  const bool needs_leader =
      has_gap || task_.placement().is_sampled() || !run_.state.warnings.empty() || !step_.warnings.empty();
  schedule_.add(
      Duty::kLead, sys::now() + (needs_leader ? 0ms : kSettlingTime), [this] { return lead(); },
      [this](sys::PollSet& set) {
        if (leader_) add_readable(set, leader_->fd());
      });
}

void Watcher::watch_workload(const Workload& workload, bool has_gap) {
  if (workload.launch && launcher::is_scheduler_cgroup(cgroup::Path::of_process(::getpid()).memory()))
    take_schedulers_signals();
  init_ = process::Pidfd::open(workload.init);
  if (!workload.adoptees.empty()) schedule_.add(Duty::kConfirmStart, {}, [this] { return confirm_start(); });

  TaskRecorder& recorder = recorder_.emplace(run_, task_, has_gap);
  schedule_.add(
      Duty::kOomKills, has_gap ? sys::Instant{} : kNever, [&] { return recorder.note_oom_kills(); },
      [&](sys::PollSet& set) { recorder.add_to(set); });
  schedule_.add(Duty::kSample, recorder.first_sample(), [&] { return recorder.sample(); });
  schedule_.add(Duty::kScan, recorder.first_sample(), [&] { return recorder.scan(); });

  if (run_.state.fits) {
    fitter_.emplace(run_, task_);
    schedule_.add(Duty::kFit, {}, [this] { return fit(); });
  }
  const Placement& placement = task_.placement();
  if (const cgroup::Cgroup leaf = recorder.cgroups().leaf(task_)) {
    mirror_.emplace(run_.state, step_, task_, recorder.cgroups().level, leaf, has_gap);
    if (task_.is<Container>() && placement.is<InJob>()) weights_.emplace(task_, leaf);
    record::attempt([&] { keep_limits(); });  // Before the workload's first instruction.
    schedule_.add(Duty::kLimits, weights_ ? recorder.first_sample() : next_wake_up(), [this] {
      keep_limits();
      if (weights_) weights_->keep(run_);
      return next_wake_up();
    });
  }
  if (placement.has_left_origin() && recorder.cgroups().origin) {
    LeftCgroup& left = left_cgroup_.emplace(task_, recorder.cgroups());
    record::attempt([&] { left.copy_limits(); });
    schedule_.add(
        Duty::kLeftCgroup, recorder.first_sample(), [&] { return left.bring_over(); },
        [&](sys::PollSet& set) { add_readable(set, left.fd()); });
  }
}

void Watcher::become_reaper(std::vector<std::string> engines, JoinBuildStep join) {
  reaper_.emplace(task_.workload()->init.pid);
  schedule_.add(
      Duty::kReap, kNever, [this] { return reaper_->reap(recorder_->meter()) ? sys::now() : kNever; },
      [this](sys::PollSet& set) { add_readable(set, reaper_->fd()); });
  escapes_.emplace(run_, task_, std::move(engines), std::move(join));
  schedule_.add(
      Duty::kEscapes, sys::now() + 20ms, [this] { return escapes_->scan(); },
      [this](sys::PollSet& set) { escapes_->add_to(set); });
}

void Watcher::keep_limits() {
  const auto written = recorder_->mirror().written;
  mirror_->keep(run_, recorder_->mirror());
  if (written == recorder_->mirror().written) return;
  recorder_->refresh(task_);
  // Otherwise a successor would take it for the engine's. The first is saved with the first sample.
  if (written) recorder_->save();
}

// A scheduler signals every process in its cgroup, also just to warn them.
void Watcher::take_schedulers_signals() {
  sigset_t signals;
  ::sigfillset(&signals);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGTERM);
  schedulers_signals_ = sys::Fd{::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC)};
  const auto note_termination = [this] {
    if (!sys::drain(schedulers_signals_.get())) return;
    const SignalSent sent{SIGTERM, sys::now(), SignalSent::Sender::kScheduler};
    task_.workload()->signalled = sent;
    run_.change_task(task_.id, [sent](Task& task) { task.workload()->signalled = sent; });
  };
  schedule_.add(Duty::kSchedulersSignal, kNever, on_demand(note_termination),
                [this](sys::PollSet& set) { add_readable(set, schedulers_signals_.get()); });
}

void Watcher::restore_if_lost() {
  if (!run_.has_lost(task_)) return;
  const auto adopted = leader_ ? leader_->extern_step() : std::nullopt;
  watch_lock_ = &restored_lock_.emplace(run_.restore(step_, task_));
  if (adopted) run_.save(*adopted);
  if (const auto* container = std::get_if<Container>(&task_.role))
    note_for_restart(run_, task_, *container, false);
  if (leader_) record::attempt([&] { leader_->resign(); });
  leader_.reset();
  schedule_.hasten(Duty::kLead);
  run_.notify_leader();
}

// It keeps what it knows and has yet to save.
void Watcher::reload_task() {
  auto stored = run_.task(task_.id);
  if (!stored) return;
  if (task_.stop) stored->stop = task_.stop;
  if (Workload* workload = stored->workload()) {
    if (!workload->signalled) workload->signalled = task_.workload()->signalled;
    workload->adoptees = task_.workload()->adoptees;
  }
  task_ = std::move(*stored);
}

void Watcher::refresh() {
  sys::drain(watch_lock_->fd());
  run_.reload();
  reload_task();
  if (auto step = run_.step(task_.step)) step_ = std::move(*step);
  triggers_.refresh(run_.state);
  state_.grace = run_.state.grace;
  for (const Duty duty : {Duty::kCourse, Duty::kTriggers, Duty::kLeftCgroup}) schedule_.hasten(duty);
  if (!leader_) schedule_.hasten(Duty::kLead);
  if (recorder_) recorder_->refresh(task_);
  if (mirror_) {
    mirror_->refresh(run_.state, step_);
    record::attempt([&] { keep_limits(); });
  }
  if (left_cgroup_) record::attempt([&] { left_cgroup_->copy_limits(); });
  record::attempt([&] { describe_if_signalled(); });
  run_.dir().remove(handover_file(task_.id));
  if (run_.state.trace && run_.state.trace->parent == task_.id) launch_tracer(run_);
}

// Only the task's end shows whether the signal has stopped it, so this is not recorded until then.
void Watcher::describe_if_signalled() {
  constexpr sys::Duration kTimeToTell = 100ms;
  const auto sent = recorder_ ? task_.workload()->signalled : std::nullopt;
  // A second Ctrl-C would find only those that are still cleaning up.
  if (!sent || (signalled_at_ && sent->at <= *signalled_at_ + run_.state.grace)) return;
  signalled_at_ = sent->at;
  before_signal_ = recorder_->describe_activity(sent->at - kTimeToTell);
}

sys::Instant Watcher::confirm_start() {
  if (!init_ || task_.workload()->adoptees.empty()) return kNever;
  const auto stat = process::read_stat(init_->pid());
  if (!stat || stat->start_time != init_->stat().start_time || stat->has_not_executed())
    return due_in(std::max<sys::Duration>((sys::now() - task_.since) / 50, 1ms));
  task_.workload()->adoptees.clear();
  run_.change_task(task_.id, [](Task& task) { task.workload()->adoptees.clear(); });
  return kNever;
}

sys::Instant Watcher::check_triggers() {
  record::attempt([&] { restore_if_lost(); });
  for (const Triggers::Fired& fired : triggers_.take_due(run_)) stop(fired);
  // A command goes with the `jobhook run` that stands for it, even in a job that is another's.
  if (state_.is_command && has_exited(caller_)) {
    caller_.reset();
    if (state_.is_owner) record::attempt([&] { leave_job(run_, task_); });
    record::attempt([&] { reload_task(); });
    schedule_.hasten(Duty::kCourse);
    stop_alone(record::StopReason::kOwner);
  }
  if (!task_.deadline) return triggers_.next();
  const sys::Instant deadline = *task_.deadline + (fitter_ ? fitter_->time_waited() : 0s);
  if (sys::now() >= deadline) stop_alone(record::StopReason::kTimeout);
  return deadline > sys::now() ? std::min(triggers_.next(), deadline) : triggers_.next();
}

// The other tasks of its step go on.
void Watcher::stop_alone(record::StopReason reason) {
  if (task_.stop || state_.phase != Phase::kRunning) return;
  task_.stop = {reason, sys::now()};
  schedule_.hasten(Duty::kCourse);
  run_.change_task(task_.id, [stop = task_.stop](Task& task) { task.stop = task.stop ? task.stop : stop; });
}

// The task stops even if that can't be saved, now or ever.
void Watcher::stop(const Triggers::Fired& fired) {
  fired_.push_back(fired);
  record::attempt([&] { reload_task(); });
  if (state_.phase == Phase::kRunning && is_stopped_by(task_, fired.step, fired.reason))
    task_.stop = {fired.reason, sys::now()};
  schedule_.hasten(Duty::kCourse);
  record::attempt([&] { request_stop(run_, fired.step, fired.reason, task_); });
}

sys::Instant Watcher::lead() {
  // A new leader reads every task, and most that are stopped are gone at once.
  if (!leader_ && task_.stop && sys::now() < task_.stop->since + 500ms) return task_.stop->since + 500ms;
  if (!leader_) {
    auto lock = sys::FifoLock::try_lock(run_.dir(), kLeaderLock);
    if (!lock) return next_wake_up();
    leader_.emplace(run_, std::move(*lock), schedule_);
  }
  leader_->refresh();
  return kNever;
}

sys::Instant Watcher::follow_course() {
  if (const auto* hold = std::get_if<Hold>(&task_.role)) {
    record::attempt([&] { restore_if_lost(); });
    if (task_.stop || !run_.exists() || (hold->sandbox && has_exited(init_)))
      state_.phase = Phase::kConcluding;
    return next_wake_up();
  }
  const auto ask = [this](Awaited awaited) {
    bool is_there = true;  // Every wait is bounded.
    record::attempt([&] { is_there = remains(awaited); });
    return is_there;
  };
  const bool init_has_exited = state_.phase != Phase::kRunning || has_exited(init_);
  if (init_has_exited && state_.phase == Phase::kRunning) record::attempt([&] { restore_if_lost(); });
  // Until every task is back, any could pass for the last.
  if (init_has_exited && sys::now() < run_.state.restored_at) return run_.state.restored_at;
  const auto [actions, next] =
      advance(state_, {sys::now(), init_has_exited, task_.stop, is_job_ending(), ask});
  for (const Action action : actions) {
    // A signal is worth a second try.
    if (!record::attempt([&] { perform(action); }) && action == Action::kTerminate)
      state_.terminated_at.reset();
  }
  // Only once the task has its signal, since the record may hang.
  if (before_stop_ && state_.terminated_at) run_.record(*std::exchange(before_stop_, std::nullopt));
  return task_.stop && !state_.terminated_at ? std::min(next, sys::now() + 100ms) : next;
}

bool Watcher::is_job_ending() const {
  return run_.state.is_ending ||
         std::ranges::any_of(fired_, [](const Triggers::Fired& fired) { return !fired.step; });
}

bool Watcher::is_being_stopped(const Task& task) const {
  return task.stop || std::ranges::any_of(fired_, [&](const Triggers::Fired& fired) {
           return is_stopped_by(task, fired.step, fired.reason);
         });
}

// Once the job is ending, or the command has exited, it gains none. So only the first call reads every task.
bool Watcher::has_running(std::optional<std::vector<std::string>>& ids,
                          const std::function<bool(const Task&)>& matches) {
  if (!ids) {
    std::vector<std::string> found;
    for (const Task& task : run_.tasks()) {
      if (matches(task)) found.push_back(task.id);
    }
    ids = std::move(found);
  }
  while (!ids->empty() && !run_.task(ids->back())) ids->pop_back();
  return !ids->empty();
}

bool Watcher::remains(Awaited awaited) {
  const auto works_on = [](const process::Stat& stat) {
    return !stat.is_dead() && traits_of(stat).works_after_exit;
  };
  switch (awaited) {
    case Awaited::kContainers:
      return (!task_.stop || task_.stop->follows_containers) &&
             has_running(containers_, [&](const Task& task) {
               return task.is<Container>() &&
                      (is_job_ending() || (task.step == task_.step && is_being_stopped(task)));
             });
    case Awaited::kFilters:
      return caller_ && (!reaper_ || Reaper::has_children()) &&
             has_filters(run_.state, recorder_->processes(), caller_->pid());
    case Awaited::kWriters:
      return caller_ && has_writers(run_.state, recorder_->processes(), caller_->pid(), exited_at_);
    case Awaited::kServers:
      return !servers_.empty() && recorder_->processes().has_any_but({});
    case Awaited::kOtherTasks:
      return remains(Awaited::kContainers) || remains(Awaited::kNested);
    case Awaited::kNested:
      // A change that is waiting may yet stop the job.
      return run_.has_changes() ||
             ((!reaper_ || Reaper::has_children()) && has_running(nested_, [&](const Task& task) {
                return task.is<HostCommand>() && task.parent == task_.id;
              }));
    case Awaited::kInterrupt:
      // It has the job's lock while it takes the signal and notes it.
      if (!has_exited(caller_) && (process::is_pending(caller_->pid(), kInterrupts) || !run_.try_lock(0s)))
        return true;
      reload_task();
      describe_if_signalled();
      return false;
    case Awaited::kService:
      return !has_exited(service_);
    case Awaited::kCleanup:
      return std::ranges::any_of(process::own_descendants(), works_on);
    case Awaited::kMembers:
      return recorder_->processes().has_any_but(servers_);
    case Awaited::kHandover:
      return is_handing_over_ && run_.has_changes();
  }
  return false;
}

void Watcher::perform(Action action) {
  switch (action) {
    case Action::kDescribe:
      before_stop_ = recorder_->describe_activity();
      break;
    case Action::kTerminate:
      return terminate();
    case Action::kNoteExit:
      return note_exit();
    case Action::kLeaveJob:
      containers_.reset();
      return leave_job(run_, task_);
    case Action::kStopNested:
      for (const std::string& id : nested_.value_or(std::vector<std::string>{})) {
        run_.change_task(id, [stop = Stopping{record::StopReason::kOwner, sys::now(), false}](Task& task) {
          if (!task.stop) task.stop = stop;
        });
        run_.change([id](const Run& run) { run.notify_watcher(id); });
      }
      break;
    case Action::kTerminateService:
    case Action::kKillService:
      if (service_) service_->signal(action == Action::kKillService ? SIGKILL : SIGTERM);
      break;
    case Action::kTerminateRest:
      servers_ = signal_work(run_, task_, recorder_->processes(), SIGTERM, [](const Task&) { return false; });
      break;
    case Action::kTerminateServers:
      return recorder_->processes().signal(SIGTERM);
    case Action::kKeepDaemons:
      if (run_.state.daemons.empty() || remains(Awaited::kHandover)) break;
      is_handing_over_ = true;
      run_.change([this](Run& run) {
        is_handing_over_ = false;
        if (state_.phase == Phase::kConcluding || !keep_daemons(run, task_, recorder_->processes())) return;
        schedule_.hasten(Duty::kRefresh);
      });
      break;
  }
}

sys::Instant Watcher::fit() {
  sys::Instant next = kNever;
  if (!fitter_ ||
      record::attempt([&] { next = fitter_->fit(recorder_->processes(), recorder_->oom_kills()); }))
    return next;
  // The held processes must not wait on a plan that can't be made.
  fitter_->release_all();
  return sys::now() + 100ms;
}

void Watcher::stop_fitting() {
  if (fitter_) record::attempt([&] { fitter_->conclude(recorder_->oom_kills()); });
  fitter_.reset();
}

void Watcher::terminate() {
  stop_fitting();
  // An init with a signal of its own, such as systemd, stops the others in its own order.
  if (state_.has_stop_signal && init_) {
    init_->signal(*std::get<Container>(task_.role).stop_signal);
  } else {
    servers_ = signal_work(run_, task_, recorder_->processes(), SIGTERM,
                           [&](const Task& task) { return is_being_stopped(task); });
  }
  record::attempt([&] {
    if (escapes_) escapes_->signal_escaped(SIGTERM);
    recorder_->processes().resume();
  });
}

void Watcher::note_exit() {
  exited_at_ = sys::wall_time();
  stop_fitting();
  record::attempt([&] {
    if (init_ && !reaper_) recorder_->meter().note_exit_of_init(task_.workload()->init);
    if (!reaper_) return;
    schedule_.hasten(Duty::kOomKills, recorder_->note_oom_kills());
    reaper_->reap(recorder_->meter());
  });
  confirm_start();
  reload_task();
  describe_if_signalled();
}

void Watcher::conclude() {
  stop_fitting();
  record::attempt([&] { restore_if_lost(); });
  record::attempt([&] { run_.make_changes(); });
  if (!state_.is_described) before_stop_ = std::exchange(before_signal_, std::nullopt);
  if (before_stop_) record::attempt([&] { run_.record(*std::exchange(before_stop_, std::nullopt)); });
  if (escapes_) record::attempt([&] { escapes_->kill_escaped(); });
  if (mirror_) record::attempt([&] { mirror_->pass_on_hits(run_, recorder_->mirror()); });
  if (leader_) {
    record::attempt([&] { leader_->resign(); });
    leader_.reset();
    record::attempt([&] { run_.notify_leader(); });
  }
  if (!run_.has(task_)) {
    run_.waits_for_lock = true;
    return finish_if_idle(run_);
  }
  if (!recorder_) return withdraw(run_, task_);
  // What was asked just before init died may not have been heard yet, and daemons must not die with the rest.
  record::attempt([&] { reload_task(); });
  recorder_->refresh(task_);
  const auto wait_status = [&]() -> std::optional<int> {
    if (!init_ || !init_->wait_for_exit(sys::now() + 1s)) return std::nullopt;
    if (reaper_) reaper_->reap(recorder_->meter());
    return reaper_ ? reaper_->status() : init_->wait_status();
  };
  tear_down(run_, task_, *recorder_, init_, wait_status, init_.has_value());
}

std::optional<CommandEnd> Watcher::watch() {
  const auto is_over = [this] { return state_.phase == Phase::kConcluding; };
  for (sys::Duration pause = 1ms; !is_over();) {
    schedule_.turn(is_over);
    // A thousand watchers may want the lock at one deadline.
    pause = run_.has_changes() ? std::min<sys::Duration>(pause * 3 / 2, 100ms) : 1ms;
    if (run_.has_changes()) schedule_.hasten(Duty::kChanges, sys::now() + pause);
  }
  // Whatever made it fail may pass, and nobody else may come to finish the work.
  for (int tries = 3; tries > 0 && !record::attempt([&] { conclude(); }); --tries)
    std::this_thread::sleep_for(100ms);
  if (reaper_ && !reaper_->status()) reaper_->reap(recorder_->meter());
  const auto status = reaper_ ? reaper_->status() : std::nullopt;
  if (!status) return std::nullopt;
  return CommandEnd{*status, cut_short_by(task_, process::exit_code(*status), run_.state.grace, sys::now())};
}

void spawn_watcher(Run& run, const Task& task, const sys::FifoLock& watch_lock, bool has_gap) {
  sys::spawn_background("watch the task", [&](const sys::Ready& ready, int ready_fd) {
    std::vector<int> keep = run.descriptors();
    keep.insert(keep.end(), {watch_lock.fd(), ready_fd});
    detach(run.user(), keep, kWatcherName, {}, shares_schedulers_cgroup(task));
    if (has_gap) process::disown_ancestors();
    Watcher watcher{run, task, watch_lock, has_gap};
    ready();
    watcher.watch();
    ::_exit(0);  // The kernel closes its many descriptors at once.
  });
}

}  // namespace jobhook::job
