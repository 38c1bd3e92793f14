#include "lib/job/end/teardown.h"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "lib/job/cgroups/levels.h"
#include "lib/job/end/stop.h"
#include "lib/job/engines/facts.h"
#include "lib/job/fit/history.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/shm/shared_memory.h"
#include "lib/job/store/copies.h"
#include "lib/job/store/format.h"
#include "lib/job/store/last_runs.h"
#include "lib/job/store/socket_files.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/usage/levels.h"
#include "lib/record/log.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Its figures go with its cgroup.
void close_step(const Run& run, const Task& last, std::optional<StepState> step) {
  const std::string& name = last.step;
  if (step && !step->is_recorded) run.remove(*step);
  if (!run.state.tree || !step || !step->is_recorded) return;
  // With one task and no limit, it has no figures but that task's.
  if (step->next_task == 1 && !step->memory && !last.level.empty())
    return run.record(
        record::UsageSoFar{.step = name, .usage = {.memory = {.limit_hits = 0, .swap_limit_hits = 0}}});
  Progress progress = run.job_progress().steps[name];
  const record::UsageSoFar event = step_usage(run, name, progress);
  const record::MemoryUsage& memory = event.usage.memory;
  if (memory.peak) run.record(event);
  if (memory.limit_hits > step->earlier_hits) {
    step->earlier_hits = *memory.limit_hits;
    step->earlier_swap_hits = memory.swap_limit_hits.value_or(0);
    run.save(*step);
  }
}

// If it was the last, returns the lock of whoever ends the run.
std::optional<sys::FifoLock> remove_task(Run& run, const Task& task) {
  std::optional<Levels> levels;
  const auto remove_level = [&](const std::string& path) {
    (levels ? *levels : levels.emplace(run)).remove(path);
  };
  const auto has_other = [&](std::string_view prefix) {
    return run.has_task([&](const std::string& id) { return id != task.id && id.starts_with(prefix); });
  };
  // The last task's level goes with the job's.
  if (run.state.tree && !task.level.empty() && has_other("")) remove_level(task.level);
  const sys::Lock lock = run.lock();
  if (!run.has(task)) return std::nullopt;
  const auto step = run.step(task.step);
  const Removal removal = plan_removal(task, step.value_or(StepState{}), has_other);
  if (removal.is_last_of_step) record::attempt([&] { close_step(run, task, step); });
  if (removal.is_last_of_run) {
    run.state.is_ending = true;
    run.save();
  } else if (removal.is_last_of_step && run.state.tree) {
    remove_level(step_path(*run.state.tree, task.step));
  }
  run.remove(task);
  const auto gid = task.visit([](const auto& role) {
    if constexpr (requires { role.gid; }) return role.gid;
    return std::optional<gid_t>{};
  });
  if (gid) run.home()->remove_from_index(gid_key(*gid), {run.name(), task.id});
  return removal.is_last_of_run ? sys::FifoLock::try_lock(run.dir(), kEndLock) : std::nullopt;
}

void finish(Run& run, const std::vector<std::string>& beneath) {
  if (const auto adopted = run.task(kExternId)) {
    // If this fails, the run stays, for the next attempt.
    TaskRecorder recorder{run, *adopted, false};
    if ((run.state.kill_time || !run.state.daemons.empty()) && !run.is_from_earlier_boot())
      stop_extern_step(run, sys::now() + run.state.grace);
    recorder.conclude(true, std::nullopt, [](record::TaskEnd&) {});
  }
  record::attempt([&] { end_trace(run); });
  if (run.state.is_recorded) {
    if (run.state.fits) record::attempt([&] { record_history(run); });
    JobProgress progress = run.job_progress();
    run.record(record::JobEnd{.lost = run.is_from_earlier_boot(),
                              .complete = run.is_record_complete(),
                              .usage = job_usage(run, progress.job).usage,
                              .allocation_peak = progress.allocation_peak});
    record::inform("job {} ended (run {})", sys::quote(run.state.job), run.state.id);
  } else {
    note_unrecorded(*run.home(), run.state.record);
  }
  record::attempt([&] { remove_shared_memory(run); });
  record::attempt([&] { remove_socket_files(run); });
  if (run.state.tree && !remove_tree(*run.home(), *run.state.tree, beneath))
    run.home()->stuck().write(run.name(), sys::to_text(Json(*run.state.tree)));
  run.reload();
  for (const Reader& reader : run.state.is_recorded ? run.state.readers : std::vector<Reader>{})
    record::attempt([&] { copy_record(run, reader, Stage::kEnded); });
  run.remove();
}

// The deepest first.
std::vector<std::string> known_levels(const Task& task) {
  if (task.level.empty()) return {};
  std::vector<std::string> levels{task.level, sys::parent_of(task.level)};
  if (const std::string leaf = task.placement().origin.path.memory(); sys::is_within(leaf, task.level))
    levels.insert(levels.begin(), leaf);
  return levels;
}

void retire(Run& run, const Task& task) {
  if (const auto end_lock = remove_task(run, task)) {
    finish(run, known_levels(task));
  } else if (!run.has_task([&](const std::string& id) { return run.is_watched(id); })) {
    drop_lapsed_reservations(run);  // Any other watcher will come here in its turn.
  }
  // Last, since poststop finds by the index what to wait for.
  for (const std::string& key : index_keys(task)) run.home()->remove_from_index(key, {run.name(), task.id});
}

// The runtime may have put a process there before its start failed.
void empty_level(const Run& run, const Task& task) {
  if (!task.level.empty()) process_set_for(run, task)->kill_all(sys::now() + 2s);
}

std::optional<Task> take_if_lapsed(Run& run, const std::string& id) {
  const sys::Lock lock = run.lock();
  auto task = run.task(id);
  if (!task || recovery_for(*task, run.is_live(*task), false) != Recovery::kDropReservation)
    return std::nullopt;
  // No token has this secret, so no start can claim the reservation while it is being removed.
  std::get<Reservation>(task->role).secret = "~";
  task->since = {};
  run.save(*task);
  return task;
}

std::optional<record::Usage> handed_on(const Task& task) {
  const auto* command = task.parent ? std::get_if<HostCommand>(&task.role) : nullptr;
  if (command == nullptr || command->reaper.pid != ::getpid() || !process::is_running(command->caller))
    return std::nullopt;
  const process::Stat self = process::read_stat(::getpid()).value_or(process::Stat{});
  record::Usage usage{
      .cpu = {process::seconds_of_ticks(self.user_ticks), process::seconds_of_ticks(self.system_ticks)}};
  if (const auto io = process::read_io(::getpid())) usage.io = {io->read_chars, io->written_chars};
  return usage;
}

// A scheduler tells nobody why it ends a job, and kills the watchers that are in its cgroup too.
void blame_scheduler(const Run& run, const Task& task, bool saw_exit, record::TaskEnd& end) {
  const auto& launch = task.workload()->launch;
  if (!launch || !launch->step_owner || run.is_from_earlier_boot()) return;
  const auto last_seen = saw_exit ? std::optional{sys::wall_time()} : run.time_of_progress(task.id);
  const auto reason = schedulers_reason(*launch, end, !process::is_running(*launch->step_owner), last_seen);
  if (!reason || reason == end.stopped_by) return;
  end.stopped_by = reason;
  end.lost = false;
  if (reason == record::StopReason::kTimeout) run.record(record::Stop{std::nullopt, *reason});
}

}  // namespace

void tear_down(Run& run, const Task& task, TaskRecorder& recorder, const std::optional<process::Pidfd>& init,
               const std::function<std::optional<int>()>& wait_status, bool saw_exit) {
  bool may_have_failed = !task.stop;
  recorder.conclude(
      !init || init->has_exited(), task.stop ? std::optional{task.stop->reason} : std::nullopt,
      [&](record::TaskEnd& end) {
        const auto* container = std::get_if<Container>(&task.role);
        if (const auto status = wait_status()) {
          end.exit_code = process::exit_code(*status);
        } else if (container != nullptr && container->exit_file && !run.is_from_earlier_boot()) {
          end.exit_code = await_exit_file(*container->exit_file, sys::now() + (saw_exit ? 2s : 100ms));
        }
        end.lost = !saw_exit && !end.exit_code;
        record::attempt([&] { end.handed_on = handed_on(task); });
        may_have_failed = !task.stop && may_have_failed_to_start(end.exit_code);
        const auto& sent = task.workload()->signalled;
        if (!end.stopped_by && sent && was_ended_by(*sent, end.exit_code, run.state.grace, sys::now()))
          end.stopped_by = sent->sender == SignalSent::Sender::kCaller ? record::StopReason::kSignal
                                                                       : record::StopReason::kKill;
        blame_scheduler(run, task, saw_exit, end);
      });
  run.waits_for_lock = true;
  record::attempt([&] { run.make_changes(); });
  if (const auto& adoptees = task.workload()->adoptees; may_have_failed && !adoptees.empty())
    give_back(run, adoptees);
  retire(run, task);
}

void withdraw(Run& run, const Task& task) {
  run.waits_for_lock = true;
  record::attempt([&] { run.make_changes(); });
  empty_level(run, task);
  retire(run, task);
}

void drop_lapsed_reservations(Run& run) {
  for (const std::string& id : run.task_ids()) {
    if (const auto task = run.is_watched(id) ? std::nullopt : take_if_lapsed(run, id)) {
      empty_level(run, *task);
      remove_task(run, *task);
    }
  }
  finish_if_idle(run);
}

void finish_if_idle(Run& run) {
  if (run.has_task()) return;
  std::optional<sys::FifoLock> end_lock;
  {
    // A run that is just beginning has no task either, until its lock is let go.
    const sys::Lock lock = run.lock();
    if (run.has_task() || !run.exists()) return;
    end_lock = sys::FifoLock::try_lock(run.dir(), kEndLock);
  }
  if (end_lock) finish(run, {});
}

}  // namespace jobhook::job
