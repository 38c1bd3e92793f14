#include "lib/job/control/jobs.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/job/cgroups/levels.h"
#include "lib/job/control/live.h"
#include "lib/job/end/stop.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/belonging.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/start/admission.h"
#include "lib/job/start/submission.h"
#include "lib/job/store/foreign_runs.h"
#include "lib/job/store/ledger.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/watch/recovery.h"
#include "lib/job/watch/watcher.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// On top of the grace time, for the kill and the teardown.
constexpr sys::Duration kEndPatience = 45s;
constexpr sys::Duration kWatcherPatience = 10s;

process::Identity owner_with_pid(pid_t pid) {
  const auto owner = process::Pidfd::open(pid);
  if (!owner || owner->has_exited())
    sys::refuse("there is no process {} to own the job; give the pid of one that is running", pid);
  return owner->identity();
}

// For tasks whose watchers do nothing, such as one that a debugger has stopped.
void kill_directly(const Run& run, const std::vector<Task>& tasks) {
  for (const Task& task : tasks) process_set_for(run, task)->signal(SIGKILL);
}

void signal_tasks(Run& run, std::vector<Task>& tasks, int signal) {
  const sys::Lock lock = run.lock();
  for (Task& task : tasks) {
    // Noted first, since the task may end at once.
    if (auto stored = (task.workload() != nullptr) ? run.task(task.id) : std::nullopt) {
      stored->workload()->signalled = {signal, sys::now()};
      run.save(*stored);
    }
    signal_work(run, task, *process_set_for(run, task), signal,
                [&](const Task& other) { return std::ranges::count(tasks, other.id, &Task::id) > 0; });
  }
}

// Not those that only watch a scheduler's steps.
std::vector<Run> own_runs(const StateDir::Handle& home, const std::string& job) {
  std::vector<Run> runs = Run::all_of(home, job);
  std::erase_if(runs, [](const Run& run) { return run.state.founder == Founder::kScheduler; });
  return runs;
}

void throw_if_roots(const sys::User& user, const std::string& job, const std::optional<std::string>& id) {
  std::vector<RootsRun> runs = roots_runs(user, job);
  const std::string wanted = id.value_or(sys::environment_variable("JOBHOOK_RUN"));
  if (id || std::ranges::count(runs, wanted, &RootsRun::run) > 0)
    std::erase_if(runs, [&](const RootsRun& run) { return run.run != wanted; });
  if (runs.size() > 1)
    sys::refuse("job {} has {} runs now; choose one with --run ID, as `jobhook ps` shows them",
                sys::quote(job), runs.size());
  if (!runs.empty()) throw RootsJob{runs.front()};
}

}  // namespace

RootsJob::RootsJob(const RootsRun& its)
    : sys::Refusal{fmt::format("job {} is root's; use sudo", sys::quote(its.job))},
      run{std::make_shared<RootsRun>(its)} {}

void create_job(const Context& context, config::Request request, std::optional<pid_t> owner,
                const std::optional<Reader>& reader, const std::optional<record::Peaks>& history) {
  running_runs(context, request.job);
  const auto owner_identity = owner ? std::optional{owner_with_pid(*owner)} : std::nullopt;
  Submission submission = submission_of_command(context, std::move(request));
  submission.only_run.reset();
  submission.kind = Founder::kHold;
  submission.begins_run = false;
  submission.history = history;
  Admission admission{context, submission};
  Run& run = admission.run();
  run.state.owner = owner_identity;
  if (reader) run.state.readers = {*reader};
  run.save();
  const Origin origin = inspect_origin(cgroup::Path::own(), submission.launch);
  if (!ensure_tree(inspect_host(context), run, origin) &&
      (job_limits(run.state).any() || run.state.user_memory))
    refuse_if_kernel_limits_required(context, run.state.why_no_tree.value().text());
  admission.provide_shared_memory(submission, [&] { return Origin{origin}; });
  const sys::FifoLock watch_lock = admission.hold();
  spawn_watcher(run, admission.task(), watch_lock, false);
  join_trace(context, run, admission.task(), submission.request.trace);
  if (reader) record::attempt([&] { copy_record(run, *reader, Stage::kBegun); });
}

std::optional<std::string> run_among_several(const sys::User& user, const std::string& job) {
  const std::vector<Run> runs = own_runs(StateDir::find(user), job);
  if (runs.size() < 2) return std::nullopt;
  const auto enclosing = enclosing_run(user);
  std::vector<RunState> open;
  for (const Run& run : runs) {
    if (run.name() == enclosing) return run.state.id;
    if (run.is_open()) open.push_back(run.state);
  }
  if (open.size() > 1) refuse_to_guess(open, "choose one with --run ID");
  return open.empty() ? std::nullopt : std::optional{open.front().id};
}

std::optional<Run> find_running_job(const Context& context, const std::string& job,
                                    const std::optional<std::string>& id) {
  running_runs(context, job);
  const auto home = StateDir::find(context.user);
  if (const auto foreign = home ? foreign_run_of(home->root(), job) : std::nullopt) foreign->refuse();
  const auto wanted = id ? id : context.run ? context.run : run_among_several(context.user, job);
  std::optional<Run> found;
  for (Run& run : own_runs(home, job)) {
    if (run.state.id == wanted.value_or(run.state.id)) found = std::move(run);
  }
  if (!found) throw_if_roots(context.user, job, id);
  return found;
}

Run require_running_job(const Context& context, const std::string& job,
                        const std::optional<std::string>& id) {
  if (auto run = find_running_job(context, job, id)) return std::move(*run);
  if (id) refuse_unknown_run(job, *id);
  if (!Run::all_of(StateDir::find(context.user), job).empty())
    sys::refuse("jobhook only watches job {}; use scancel or scontrol", sys::quote(job));
  std::vector<std::string> names;
  for (const LiveRun& live : running_runs(context, std::nullopt)) names.push_back(live.job);
  sys::refuse("job {} is not running{}", sys::quote(job),
              names.empty() ? "; `jobhook list` shows those that have run" : sys::did_you_mean(job, names));
}

void hand_over_if_foreign(const Context& context, const std::string& job, const char* command) {
  const auto home = StateDir::find(context.user);
  const auto foreign = home ? foreign_run_of(home->root(), job) : std::nullopt;
  const auto watcher = foreign ? foreign->watcher() : std::nullopt;
  if (!watcher) return;
  // This works even once the file has been replaced.
  std::vector<std::string> words{"jobhook", command, "--records", context.records, "--", job};
  ::execv(process::proc_path(*watcher, "exe").c_str(), sys::argv_of(words).data());
  if (errno != ENOENT) sys::fail_errno("run the jobhook that has started job {}", sys::quote(job));
}

void end_job(Run& run, std::optional<std::chrono::milliseconds> most_grace) {
  if (most_grace) {
    run.change([&](Run& locked) {
      locked.state.grace = std::min(locked.state.grace, *most_grace);
      locked.save();
      locked.notify_watchers();
    });
  }
  request_stop(run, std::nullopt, record::StopReason::kEnd);
  if (wait_for_end(run, sys::now() + longest_stop(run.state) + kWatcherPatience))
    return wait_for_engines(run);
  kill_directly(run, run.started_tasks());
  if (!wait_for_end(run, sys::now() + kEndPatience))
    sys::fail("job {0} has still not ended; `jobhook ps {0}` shows what is left", sys::quote(run.state.job));
  wait_for_engines(run);
}

void wait_for_engines(const Context& context, const std::string& job, const std::optional<std::string>& id) {
  const auto home = StateDir::find(context.user);
  for (const std::string& ledger :
       home ? Ledger::outstanding(*home, std::nullopt) : std::vector<std::string>{}) {
    const std::string run = Ledger::run_of(ledger);
    if (id ? run == run_name({.job = job, .id = *id}) : Run::label_in(run) == sys::label(job))
      wait_for_engines(*home, run, context.settings.grace_time());
  }
}

std::vector<Task> running_tasks(const Run& run, const std::optional<std::string>& step) {
  std::vector<Task> tasks = run.started_tasks();
  if (!step) return tasks;
  std::vector<std::string> names;
  names.reserve(tasks.size());
  for (const Task& task : tasks) names.push_back(task.step);
  std::erase_if(tasks, [&](const Task& task) { return task.step != *step; });
  if (tasks.empty()) {
    sys::refuse("job {} has no running step {}{}", sys::quote(run.state.job), sys::quote(*step),
                sys::did_you_mean(*step, names));
  }
  return tasks;
}

void kill_job(Run& run, const std::optional<std::string>& step, std::optional<int> signal) {
  std::vector<Task> tasks = running_tasks(run, step);
  if (signal) return signal_tasks(run, tasks, *signal);
  const sys::Instant kill_time = sys::now() + run.state.grace;
  request_stop(run, step, record::StopReason::kKill);
  for (const Task& task : tasks) {
    if ((task.workload() != nullptr) && !run.wait_until_unwatched(task.id, kill_time + kWatcherPatience))
      kill_directly(run, {task});
  }
  if (step.value_or(kExternId) == kExternId) stop_extern_step(run, sys::now() + run.state.grace);
  recover(run, kill_time + kEndPatience);
}

}  // namespace jobhook::job
