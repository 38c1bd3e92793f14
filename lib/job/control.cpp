#include "lib/job/control.h"

#include <csignal>

#include "lib/job/end/recovery.h"
#include "lib/job/end/stop.h"
#include "lib/job/live.h"
#include "lib/job/shared_memory.h"
#include "lib/job/start/admission.h"
#include "lib/job/start/extern_step.h"
#include "lib/job/state/levels.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/watch/detach.h"
#include "lib/job/watch/members.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// On top of the grace time, for the kill and the teardown.
constexpr sys::Duration kEndPatience = 45s;

process::Identity owner_with_pid(pid_t pid) {
  const auto owner = process::Process::open(pid);
  if (!owner || owner->has_exited())
    sys::refuse("there is no process {} to own the job; give the pid of one that is running", pid);
  return owner->identity();
}

void signal_tasks(Run& run, std::vector<TaskState>& tasks, int signal) {
  const sys::Lock lock = run.lock();
  for (TaskState& task : tasks) {
    // Noted first, since the task may end at once.
    if (auto stored = task.kind == Kind::kExtern ? std::nullopt : run.task(task.id)) {
      stored->signalled = {signal, sys::now()};
      run.save(*stored);
    }
    Members members{run, task};
    members.signal(signal);
  }
}

}  // namespace

std::string create_job(const Context& context, config::Request request, std::optional<pid_t> owner) {
  settle(context, request.job);
  const auto owner_identity = owner ? std::optional{owner_with_pid(*owner)} : std::nullopt;
  Applicant applicant = apply_for_command(context, std::move(request));
  applicant.only_run.reset();
  applicant.must_begin = true;
  Admission admission{context, applicant};
  Run& run = admission.run();
  run.state.owner = owner_identity;
  run.save();
  const Origin origin{.group = cgroup::Group::own(), .launch = applicant.launch};
  if (!ensure_tree(context, run, origin) && (limits_of(run.state).any() || run.state.user_memory))
    refuse_if_kernel_limits_required(context, run.state.why_no_tree);
  provide_shared_memory(context, run, applicant, true, origin);
  admission.hold(applicant);
  const sys::Post post = admission.claim();
  admission.commit();
  spawn_watcher(run, kHoldId, post, false);
  join_trace(context, run, admission.task());
  return run.state.id;
}

std::optional<Run> find_running_job(const Context& context, const std::string& job) {
  settle(context, job);
  return Run::current(StateDir::find(context.user), job);
}

Run require_running_job(const Context& context, const std::string& job) {
  if (auto run = find_running_job(context, job)) return std::move(*run);
  std::vector<std::string> names;
  for (const LiveRun& live : settle(context, std::nullopt)) names.push_back(live.job);
  sys::refuse("job {} is not running{}", sys::quote(job),
              names.empty() ? "; `jobhook list` shows those that have run" : sys::did_you_mean(job, names));
}

bool wait_for_end(Run& run, sys::Instant deadline) {
  while (run.exists() && sys::now() < deadline) {
    const sys::Instant soon = std::min(deadline, sys::now() + 1s);
    recover(run, soon);
    const std::vector<std::string> ids = run.task_ids();
    const auto watched = std::ranges::find_if(
        ids, [&](const std::string& id) { return sys::Post::is_held(run.dir(), post_of(id)); });
    if (watched != ids.end()) {
      sys::Post::wait_vacant(run.dir(), post_of(*watched), soon);
    } else if (!ids.empty()) {
      std::this_thread::sleep_for(20ms);  // Reservations have nobody to wait for.
    }
  }
  recover(run, deadline);
  return !run.exists();
}

void end_job(Run& run) {
  request_stop(run, std::nullopt, record::StopReason::kEnd);
  if (!wait_for_end(run, sys::now() + run.state.grace + kEndPatience)) {
    sys::fail("job {0} has still not ended; `jobhook ps {0}` shows what is left", sys::quote(run.state.job));
  }
}

std::vector<TaskState> running_tasks(const Run& run, const std::optional<std::string>& step) {
  std::vector<TaskState> tasks = run.started_tasks();
  if (!step) return tasks;
  std::vector<std::string> names;
  names.reserve(tasks.size());
  for (const TaskState& task : tasks) names.push_back(task.step);
  std::erase_if(tasks, [&](const TaskState& task) { return task.step != *step; });
  if (tasks.empty()) {
    sys::refuse("job {} has no running step {}{}", sys::quote(run.state.job), sys::quote(*step),
                sys::did_you_mean(*step, names));
  }
  return tasks;
}

void kill_job(Run& run, const std::optional<std::string>& step, std::optional<int> signal) {
  std::vector<TaskState> tasks = running_tasks(run, step);
  if (signal) return signal_tasks(run, tasks, *signal);
  const sys::Instant kill_time = sys::now() + run.state.grace;
  request_stop(run, step, record::StopReason::kKill);
  for (const TaskState& task : tasks) {
    if (task.kind != Kind::kExtern)
      sys::Post::wait_vacant(run.dir(), post_of(task.id), kill_time + kEndPatience);
  }
  if (step.value_or(kExternId) == kExternId) stop_extern_step(run, kill_time);
  recover(run, kill_time + kEndPatience);
}

void adopt_into_job(const Context& context, Run& run, const std::vector<pid_t>& pids) {
  {
    const sys::Lock lock = run.lock();
    if (run.state.is_ending || !run.state.is_recorded) {
      sys::refuse("job {} is starting or ending; hold it open with `jobhook create` to adopt into it",
                  sys::quote(run.state.job));
    }
    adopt(context, run, find_adoptees(run, pids));
  }
  trace_extern_step(context, run);
}

}  // namespace jobhook::job
