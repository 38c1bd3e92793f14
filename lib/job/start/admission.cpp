#include "lib/job/start/admission.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/cgroup/limits.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/end/teardown.h"
#include "lib/job/engines/programs.h"
#include "lib/job/fit/history.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/shm/segments.h"
#include "lib/job/shm/shared_memory.h"
#include "lib/job/store/foreign_runs.h"
#include "lib/job/store/last_runs.h"
#include "lib/job/store/ledger.h"
#include "lib/job/store/restarts.h"
#include "lib/job/trace/tracing.h"
#include "lib/process/meter.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// A token is RUN~TASK~SECRET. It comes back in an annotation, so it is no path until it has been checked.
std::optional<Run> run_in(const StateDir::Handle& home, std::string_view token) {
  const auto parts = sys::split(token, "~");
  const auto is_name = [](std::string_view part) { return !part.starts_with('.') && part.size() < NAME_MAX; };
  if (parts.size() != 3 || sys::contains(token, "/") || !std::ranges::all_of(parts, is_name))
    return std::nullopt;
  return Run::open(home, std::string{parts[0]});
}

std::optional<Task> reservation_in(const Run& run, std::string_view token) {
  const auto parts = sys::split(token, "~");
  auto task = run.task(std::string{parts[1]});
  return task && task->is<Reservation>() && std::get<Reservation>(task->role).secret == parts[2]
             ? task
             : std::nullopt;
}

std::optional<record::CountedIn> find_counter(const Task& parent, const Task& task) {
  const auto* command = std::get_if<HostCommand>(&parent.role);
  const pid_t init = task.workload()->init.pid;
  if (command == nullptr) return std::nullopt;
  const std::vector<process::Stat> line = process::ancestors(init);
  const auto reaper = std::ranges::find(line, command->reaper.pid, &process::Stat::pid);
  // A watcher hands on what it has reaped, and an engine's monitor does not.
  const bool is_reaped =
      reaper != line.end() && std::none_of(line.begin(), reaper, [](const process::Stat& stat) {
        const Traits traits = traits_of(stat);
        return traits.is_infrastructure && !traits.is_watcher;
      });
  return counted_in(parent, task, cgroup::Path::of_process(init), is_reaped);
}

// What the host has, or the cgroup that this process is in.
uint64_t memory_here() {
  Limits limits{.memory = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES)) * process::page_size()};
  for (const cgroup::Ancestor& above : cgroup::read_ancestors(cgroup::Path::own()))
    limits = tighter(limits, above.limits);
  return limits.memory.value();
}

// The numbers that were in use when the state was lost must not be given out again.
int first_number(const RunState& run) { return run.restorations * 10'000; }

std::optional<sys::Instant> deadline_of(const Limits& limits) {
  if (!limits.time_seconds) return std::nullopt;
  return sys::now() + std::chrono::round<sys::Duration>(std::chrono::duration<double>{*limits.time_seconds});
}

// Returns whether it had yet to start. Its clock starts now.
bool mark_started(LevelState& level) {
  if (std::exchange(level.is_recorded, true)) return false;
  level.deadline = deadline_of(level.requested);
  return true;
}

}  // namespace

Admission::Admission(const Context& context, const Submission& submission, StateDir::Handle home)
    : context_{context} {
  const std::string& job = submission.request.job.value();
  if (!home) home = StateDir::make(context.user);
  lock_ = home->lock_job(sys::label(job));
  std::vector<Run> open;
  std::vector<RunState> states;
  for (Run& run : Run::all_of(home, job)) {
    const bool is_open = run.is_open();
    if (is_open) states.push_back(run.state);
    (is_open ? open : predecessors_).push_back(std::move(run));
  }
  if (const auto chosen = run_to_join(submission, states)) {
    refuse_unless_it_joins(submission, states[*chosen]);
    run_ = std::move(open[*chosen]);
    predecessors_.clear();
    return;
  }
  if (const auto foreign = submission.begins_run ? std::nullopt : foreign_run_of(home->root(), job))
    foreign->refuse();
  RunState state;
  try {
    state = new_run(context.settings, submission, memory_here);
  } catch (const sys::Refusal&) {
    note_failed_start(context, job);
    throw;
  }
  state.id = sys::random_id(6);
  state.boot_id = sys::boot_id();
  state.began_at = sys::wall_time().time_since_epoch();
  state.record.uid = context.user.uid;
  state.record =
      record::Location::of_new_run(context.records, start_event(state, sys::host_name()), sys::wall_time());
  // One that has lost its owner is left for its watchers, which have yet to stop its tasks.
  for (Run& run : predecessors_) {
    const auto is_live = [&](const Task& task) { return run.is_live(task); };
    if (run.state.is_ending || std::ranges::any_of(run.tasks(), is_live) ||
        run.state.founder == Founder::kCommand)
      continue;
    run.state.is_ending = true;
    run.save();
  }
  run_ = Run::create(home, std::move(state));
  began_run_ = true;
  if (run_->state.fits) provide_history(*run_, submission.history);
}

Admission::Admission(const Context& context, const StateDir::Handle& home, std::string_view token)
    : context_{context} {
  auto run = run_in(home, token);
  if (run) lock_ = run->lock();
  if (run) task_ = reservation_in(*run, token);
  if (!task_) {
    sys::refuse(
        "this container's place in its job has lapsed or was used; pass its configuration through `jobhook "
        "precreate` just before each start");
  }
  run_ = std::move(run);
}

Admission::~Admission() {
  if (lock_ && run_) {
    record::attempt([&] {
      // Under its lock, so that nobody joins a run that is only half made.
      if (began_run_) {
        run_->state.is_ending = true;
        run_->save();
      }
      lock_.reset();
      task_ ? withdraw(*run_, *task_) : finish_if_idle(*run_);
    });
  }
  lock_.reset();
  for (Run& run : predecessors_) record::attempt([&] { drop_lapsed_reservations(run); });
}

bool Admission::is_reserved(const StateDir::Handle& home, std::string_view token) {
  const auto run = run_in(home, token);
  return run && reservation_in(*run, token);
}

std::string Admission::token() {
  return fmt::format("{}~{}~{}", run().name(), task().id, reservation().secret);
}

StepState Admission::find_or_start_step(const Submission& submission) {
  auto name = submission.request.step;
  if (!name) name = config::parse_request(context_.settings.defaults).step;
  const bool is_numbered = !name;
  run().state.next_step = std::max(run().state.next_step, first_number(run().state));
  while (!name) {
    const std::string number = std::to_string(run().state.next_step++);
    if (run().step(number)) continue;
    name = number;
    // It only shortens the next search.
    if (!began_run_) run().save();
  }
  const auto step = run().step(*name);
  // As for a rule that is tried again with more memory.
  const bool is_renewed = step && step->name == *name && asks_for_other_limits(submission.request, *step) &&
                          !run().has_task([&](const std::string& id) {
                            const auto task =
                                id.starts_with(sys::label(*name) + "+") ? run().task(id) : std::nullopt;
                            return task && run().is_live(*task);
                          });
  if (step && !is_renewed) {
    refuse_unless_it_joins(submission, *name, *step);
    return *step;
  }
  StepState started = new_step(context_.settings, submission, *name);
  started.is_numbered = is_numbered;
  if (!is_renewed) return started;
  started.next_task = step->next_task;
  started.earlier_hits = step->earlier_hits;
  started.earlier_swap_hits = step->earlier_swap_hits;
  started.is_renewed = started.is_recorded = step->is_recorded;
  return started;
}

void Admission::reserve(const Submission& submission, bool is_container,
                        std::optional<process::Identity> caller) {
  const config::Request& request = submission.request;
  const Limits limits = new_tasks_limits(context_.settings, submission);
  StepState step = find_or_start_step(submission);
  step.next_task = std::max(step.next_task, first_number(run().state));
  const int number = step.next_task++;
  const auto claim = claim_of_task(context_.settings, submission, limits);
  refuse_unless_it_could_fit(run().state, step, claim);
  run().save(step);
  const bool is_callers_only_work = caller && (caller->pid == ::getpid() || is_podmans_command(caller->pid));
  task_ = Task{.id = task_id(step.name, number),
               .step = step.name,
               .number = number,
               .since = sys::now(),
               .parent = submission.parent,
               .is_dependent = is_dependent(submission, run().state),
               .limits = limits,
               .claim = claim,
               .deadline = submission.parents_deadline,
               .role = Reservation{.is_container = is_container,
                                   .secret = sys::random_id(16),
                                   .caller = std::move(caller),
                                   .is_callers_only_work = is_callers_only_work,
                                   .rank = request.rank,
                                   .launch = submission.launch,
                                   .is_inherited = submission.is_inherited,
                                   .extern_pids = request.extern_pids,
                                   .trace = request.trace}};
  run().save(*task_);
}

void Admission::step_aside(const std::function<void()>& pause) {
  std::exception_ptr failure;
  lock_.reset();
  try {
    pause();
  } catch (...) {
    failure = std::current_exception();
  }
  // Only with the lock is all undone.
  lock_ = run().lock();
  if (failure) std::rethrow_exception(failure);
  const auto stored = run().task(task().id);
  if (!stored || stored->stop || run().state.is_ending || !run().is_live(*stored))
    sys::refuse("job {} was stopped while this task was waiting for room", sys::quote(run().state.job));
}

void Admission::provide_shared_memory(const Submission& submission, const std::function<Origin()>& origin) {
  std::vector<config::Segment> wanted = submission.request.segments;
  for (const config::Segment& segment :
       config::parse_request(began_run_ ? context_.settings.defaults : config::Keys{}).segments) {
    if (std::ranges::count(wanted, segment.name, &config::Segment::name) == 0) wanted.push_back(segment);
  }
  // Every task of a job may name the segments that it needs.
  const RunState& state = run().state;
  std::erase_if(wanted, [&](const config::Segment& segment) { return sys::has(state.segments, segment); });
  refuse_unless_segments_fit(state, wanted);
  if (state.requested.shm || state.shares_ipc || !wanted.empty()) provide_shm_dir(run());
  refuse_unless_shm_dir_is_in_view(run());
  if (!wanted.empty()) ensure_tree(inspect_host(context_), run(), origin());
  for (const config::Segment& segment : wanted) add_segment(run(), segment);
}

sys::FifoLock Admission::claim(Task::Role role, const record::TaskNames& names) {
  const Reservation reserved = reservation();
  Task started = task();
  started.role = std::move(role);
  if (started.stop)
    sys::refuse("job {} was stopped while this task was starting", sys::quote(run().state.job));
  if (!reserved.trace.empty()) refuse_unless_traceable(context_, run(), started);
  return start(std::move(started), reserved, names);
}

sys::FifoLock Admission::hold() { return start({.id = kHoldId, .role = Hold{}}, {}, {}); }

sys::FifoLock Admission::hold_for(const Hold::Sandbox& sandbox, const std::string& bundle) {
  const Task task{.id = hold_id(sandbox.id), .since = sys::now(), .role = Hold{sandbox}};
  if (began_run_) run().save();
  sys::FifoLock watch_lock = run().take_watch(task.id);
  run().save(task);
  task_ = task;
  run().home()->add_to_index(container_key(sandbox.id), {run().name(), task.id});
  note_for_restart(run(), task, {{}, sandbox.id, bundle}, false);
  commit();
  return watch_lock;
}

sys::FifoLock Admission::start(Task task, const Reservation& reservation, const record::TaskNames& names) {
  Run& run = this->run();
  sys::FifoLock watch_lock = run.take_watch(task.id);

  // Each start is recorded before it is marked so: a crash between the two repeats it, which is harmless.
  std::vector<Json> lines;
  if (mark_started(run.state)) lines.push_back(record::to_line(start_event(run.state, sys::host_name())));
  for (const auto& segment : std::exchange(run.state.unrecorded_segments, {}))
    lines.push_back(record::to_line(segment));
  if (run.state.first_task.empty() && !lines.empty()) run.state.first_task = task.id;
  const bool run_changed = !lines.empty();
  auto step = task.is<Hold>() ? std::nullopt : run.step(task.step);
  const bool is_renewed = step && step->is_renewed;
  if (is_renewed) step->is_recorded = false;
  const bool step_is_new = step && mark_started(*step);
  if (step_is_new) lines.push_back(record::to_line(start_event(*step)));
  if (step) step->is_renewed = false;
  task.deadline = sys::lesser(task.deadline, deadline_of(task.limits));
  if (step) {
    record::TaskStart event = start_event(run.state, task, reservation.rank, names);
    event.wait = reservation.wait;
    if (const auto parent = task.parent ? run.task(*task.parent) : std::nullopt) {
      event.parent = {parent->step, parent->number.value()};
      event.counted_in = find_counter(*parent, task);
    }
    lines.push_back(record::to_line(event));
  }
  run.record_lines(lines);
  if (run_changed) run.save();
  // A pod's hold learns of the deadline.
  if (run_changed && !began_run_ && run.state.deadline) run.notify_watchers();
  if (step_is_new) run.save(*step);

  task.since = sys::now();
  run.save(task);
  task_ = task;
  if (const auto* container = std::get_if<Container>(&task.role)) {
    run.home()->add_to_index(container_key(container->id), {run.name(), task.id});
    note_for_restart(run, task, *container, reservation.is_inherited);
    if (container->exit_file)
      Ledger::add(run, {.id = container->id, .is_own = true, .commands = commands_above(run, task.parent)});
  }
  // A leader that is there must not wait a second to learn of them.
  if (step && (is_renewed || !step->warnings.empty())) sys::FifoLock::notify(run.dir(), kLeaderLock);
  commit();
  return watch_lock;
}

}  // namespace jobhook::job
