#include "lib/job/end/teardown.h"

#include <csignal>

#include "lib/job/end/stop.h"
#include "lib/job/shared_memory.h"
#include "lib/job/state/levels.h"
#include "lib/job/state/state_json.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/watch/level_usage.h"
#include "lib/process/conmon.h"
#include "lib/record/log.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// `kill --signal` may only mean to tell the task something.
bool was_ended_by(const Signalled& signalled, std::optional<int> exit_code, sys::Duration grace) {
  constexpr std::array kEnding{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGKILL};
  if (exit_code == 128 + signalled.signal) return true;
  return sys::has(kEnding, signalled.signal) && sys::now() < signalled.at + grace;
}

// Its figures go with its cgroup. Returns whether it has one to remove.
bool close_step(const Run& run, const std::string& name) {
  auto step = run.step(name);
  if (step && !step->is_recorded) run.remove(*step);
  if (!run.state.tree) return false;
  if (!step || !step->is_recorded) return true;
  Progress progress = run.job_progress().steps[name];
  sample_step(run, name, progress);
  const record::Usage usage = step_usage(run, name, progress);
  if (usage.memory.peak) run.record({record::to_line(record::UsageSoFar{name, std::nullopt, usage})});
  if (usage.memory.limit_hits > step->earlier_hits) {
    step->earlier_hits = *usage.memory.limit_hits;
    step->earlier_swap_hits = usage.memory.swap_limit_hits.value_or(0);
    run.save(*step);
  }
  return true;
}

void remove_task(Run& run, const TaskState& task) {
  std::optional<Levels> levels;
  if (run.state.tree) levels.emplace(run);
  // The last task's level goes with the job's.
  if (levels && !task.cgroup.empty() && run.task_ids().size() > 1) levels->remove(task.cgroup);
  const sys::Lock lock = run.lock();
  if (!run.task(task.id)) return;
  const std::vector<std::string> ids = run.task_ids();
  const auto in_step =
      std::ranges::count_if(ids, [&](const std::string& id) { return is_in_step(id, task.step); });
  if (in_step == 1 && close_step(run, task.step) && ids.size() > 1) {
    if (!levels) levels.emplace(run);
    levels->remove(step_path(*run.state.tree, task.step));
  }
  if (ids.size() == 1) {
    run.state.is_ending = true;
    run.save();
  }
  run.remove(task);
  if (task.gid) run.home()->remove_from_index(gid_key(*task.gid), {run.name(), task.id});
}

void retire(Run& run, const TaskState& task) {
  remove_task(run, task);
  // Any other watcher will come here in its turn, so only the last looks at every task.
  const auto is_watched = [&](const std::string& id) { return sys::Post::is_held(run.dir(), post_of(id)); };
  if (std::ranges::none_of(run.task_ids(), is_watched)) drop_lapsed_reservations(run);
  // Last, since poststop finds by it what to wait for.
  if (task.container) run.home()->remove_from_index(container_key(*task.container), {run.name(), task.id});
  if (task.kind == Kind::kCommand && task.asker) {
    run.home()->remove_from_index(command_key(task.asker->pid, task.asker->start_time),
                                  {run.name(), task.id});
  }
}

// The runtime may have put a process there before its start failed.
void empty_reservation(const Run& run, TaskState task) {
  if (task.cgroup.empty()) return;
  task.placement = Placement::kUnderTask;
  task.marks.reset();
  Members{run, task}.kill_all(sys::now() + 2s);
}

// Takes the secret's place, so that no start can claim the reservation while it is being removed.
constexpr const char* kLapsed = "~";

std::optional<TaskState> take_if_lapsed(Run& run, const std::string& id) {
  const sys::Lock lock = run.lock();
  auto task = run.task(id);
  if (!task || !task->is_reservation() || is_live(run, *task)) return std::nullopt;
  task->secret = kLapsed;
  task->since = {};
  run.save(*task);
  return task;
}

void finish(Run& run) {
  if (const auto adopted = run.task(kExternId)) {
    record::attempt([&] {
      Observer observer{run, *adopted, false};
      if (run.state.kill_time && !run.is_from_earlier_boot()) stop_extern_step(run, *run.state.kill_time);
      observer.conclude(std::nullopt, [](record::TaskEnd&) {});
    });
  }
  record::attempt([&] { end_trace(run); });
  if (run.state.is_recorded) {
    Progress progress = run.job_progress().job;
    sample_job(run, progress);
    run.record({record::to_line(record::JobEnd{.lost = run.is_from_earlier_boot(),
                                               .complete = run.is_record_complete(),
                                               .usage = job_usage(run, progress)})});
    record::inform("job {} ended (run {})", sys::quote(run.state.job), run.state.id);
  }
  record::attempt([&] { remove_shared_memory(run); });
  if (run.state.tree && !remove_tree(*run.home(), *run.state.tree)) {
    run.home()->stuck().write(run.name(), sys::to_text(Json(*run.state.tree)));
  }
  run.remove();
}

}  // namespace

void tear_down(Run& run, const TaskState& task, Observer& observer,
               const std::function<std::optional<int>()>& wait_status, bool saw_exit) {
  observer.conclude(task.stop ? std::optional{task.stop->reason} : std::nullopt, [&](record::TaskEnd& end) {
    if (const auto status = wait_status()) {
      end.exit_code = process::exit_code(*status);
    } else if (task.exit_file && !run.is_from_earlier_boot()) {
      end.exit_code = process::await_exit_file(*task.exit_file, sys::now() + (saw_exit ? 2s : 100ms));
    }
    end.lost = !saw_exit && !end.exit_code;
    if (!end.stopped_by && task.signalled && was_ended_by(*task.signalled, end.exit_code, run.state.grace)) {
      end.stopped_by = record::StopReason::kKill;
    }
  });
  retire(run, task);
}

void withdraw(Run& run, const TaskState& task) {
  empty_reservation(run, task);
  retire(run, task);
}

void drop_lapsed_reservations(Run& run) {
  for (const std::string& id : run.task_ids()) {
    if (sys::Post::is_held(run.dir(), post_of(id))) continue;
    if (const auto task = take_if_lapsed(run, id)) {
      empty_reservation(run, *task);
      remove_task(run, *task);
    }
  }
  finish_if_idle(run);
}

void finish_if_idle(Run& run) {
  if (!run.task_ids().empty()) return;
  std::optional<sys::Post> post;
  {
    // A run that is just beginning has no task either, until its lock is let go.
    const sys::Lock lock = run.lock();
    if (!run.task_ids().empty() || !run.exists()) return;
    post = sys::Post::take(run.dir(), kEndPost);
  }
  if (post) finish(run);
}

}  // namespace jobhook::job
