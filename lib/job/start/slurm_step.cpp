#include "lib/job/start/slurm_step.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/cgroup/counters.h"
#include "lib/cgroup/kernel_log.h"
#include "lib/cgroup/limits.h"
#include "lib/job/cgroups/detach.h"
#include "lib/job/engines/programs.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/start/admission.h"
#include "lib/job/usage/describe.h"
#include "lib/job/watch/step_watcher.h"
#include "lib/launcher/slurm.h"
#include "lib/process/files.h"
#include "lib/record/log.h"
#include "lib/slurm/protocol.h"
#include "lib/sys/child.h"
#include "lib/sys/file.h"
#include "lib/sys/poll.h"
#include "lib/sys/socket.h"

namespace jobhook::job {
namespace {

// The plugin waits 5 s in all.
constexpr sys::Duration kControllerPatience = 3s;

// The step's own, in the hierarchies in which it has one.
cgroup::Path steps_cgroup(const launcher::SlurmStep& step) {
  cgroup::Path path = cgroup::parse_membership(step.cgroups);
  for (auto& [hierarchy, each] : path.paths) each = launcher::cgroup_of_tasks(each);
  std::erase_if(path.paths, [](const auto& entry) { return entry.second.empty(); });
  return path;
}

std::optional<uint64_t> receive_restart_count() {
  std::string text(16, '\0');
  if (!sys::poll_until(JOBHOOK_STEP_OUTPUT, POLLIN, sys::now() + 1s)) return std::nullopt;
  text.resize(std::max<ssize_t>(::recv(JOBHOOK_STEP_OUTPUT, text.data(), text.size(), 0), 0));
  return sys::to_number<uint64_t>(text);
}

Launch launch_of(const launcher::SlurmStep& step, const cgroup::Path& cgroup) {
  Launch launch{.job = step.job(cgroup.memory())};
  if (step.name == launcher::kBatchStep) launch.job.restarts = receive_restart_count();
  if (const auto& top = launch.job.job_cgroup) {
    launch.job_limits = cgroup::read_limits(cgroup::Cgroup::at(*top)).memory_part();
    launch.step_limits = cgroup::read_limits(cgroup::Cgroup{cgroup}).memory_part();
  }
  return launch;
}

Placement placement_of(const launcher::SlurmStep& step, const cgroup::Path& cgroup,
                       const process::Identity& daemon) {
  if (cgroup.in("memory") && cgroup::still_has_memory_files(cgroup::Cgroup{cgroup}))
    return {OwnCgroup{}, {cgroup, cgroup::Cgroup{cgroup}.inode(), true}};
  process::Selector selector{.reaper = daemon};
  for (const pid_t pid : step.pids) {
    const auto task = process::Pidfd::open(pid);
    if (task && task->stat().parent == daemon.pid) selector.roots.push_back(task->identity());
  }
  // With no limit of Slurm's, only the machine can run out of memory.
  return {.row = Tracked{selector}, .nearby = {.in_machine = cgroup::read_oom_kills({})}};
}

// Only the controller knows why it has ended a job. Few steps have to ask.
void ask_why(const launcher::SlurmStep& step, const Task& task, const std::string& squeue, StepEnd& end) {
  const sys::Duration age = sys::now() - task.since;
  // One that is told to stop may clean up and succeed.
  if (end.wait_status == 0 && (step.node != 0 || age < 1s)) return;
  const sys::Instant deadline = sys::now() + kControllerPatience;
  const auto ask = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {squeue, "--noheader", "--all"});
    return sys::output_of(std::move(words), deadline);
  };
  using launcher::SlurmVerdict;
  const int code = process::exit_code(end.wait_status);
  const bool was_signalled = code == 128 + SIGTERM || code == 128 + SIGKILL;
  SlurmVerdict verdict =
      launcher::verdict_in(ask({"--states=all", "--format=%A %T %r", "--jobs=" + step.job_id}), step.job_id);
  const auto& end_time = task.workload()->launch->job.end_time;
  if (verdict == SlurmVerdict::kUnknown && was_signalled && end_time && std::time(nullptr) >= *end_time)
    verdict = SlurmVerdict::kTimedOut;
  end.is_jobs_stop = verdict == SlurmVerdict::kTimedOut;
  if (verdict == SlurmVerdict::kTimedOut) end.stopped_by = record::StopReason::kTimeout;
  if (verdict == SlurmVerdict::kEnded) end.stopped_by = record::StopReason::kScheduler;
  // Limits are whole minutes, and count from a little before this process began.
  if (verdict != SlurmVerdict::kGoesOn || !was_signalled || age < 55s) return;
  const auto limit =
      launcher::parse_slurm_time(ask({"--format=%l", "--steps=" + step.job_id + "." + step.name}));
  if (limit && age + 5s >= *limit) end.stopped_by = record::StopReason::kTimeout;
}

// Slurm's limits hold, and a mistake in the settings must not cost the record.
Context watching_context() {
  Context context = Context::load("", "", [](const sys::Error& error) { record::warn("{}", error.what()); });
  context.settings.defaults = context.settings.limits = {};
  context.settings.user_memory.reset();
  return context;
}

}  // namespace

std::optional<EndedScript> watch_slurm_step() {
  const auto daemon = process::Pidfd::open(::getppid());
  if (::getuid() != 0 || !daemon || !daemon->stat().name.starts_with("slurmstepd"))
    sys::refuse("only Slurm can run this; use `jobhook install slurm`");
  const std::string squeue =
      sys::parent_of(sys::parent_of(sys::read_link(process::proc_path(daemon->pid(), "exe")))) +
      "/bin/squeue";
  // slurmstepd waits for its children.
  if (::fork() != 0) ::_exit(0);

  const auto step = launcher::SlurmStep::parse(sys::read_from_start(JOBHOOK_STEP_DESCRIPTION).value_or(""));
  const int kernel_log = cgroup::KernelLog::open_ahead();
  leave_caller(sys::current_user(), {JOBHOOK_STEP_CHANNEL, JOBHOOK_STEP_OUTPUT, kernel_log}, kWatcherName);
  sys::Account account = sys::account_of(step.uid);
  account.gid = step.gid;
  account.groups = step.groups;
  sys::become(account);
  // The user can read squeue's environment, so it gets no more of slurmd's than it needs.
  const std::string settings = sys::environment_variable("SLURM_CONF");
  ::clearenv();
  if (!settings.empty()) ::setenv("SLURM_CONF", settings.c_str(), 1);
  ::umask(S_IWGRP | S_IWOTH);
  record::open_log(log_directory(sys::current_user()), "slurm-step");

  const Context context = watching_context();
  const cgroup::Path cgroup = steps_cgroup(step);
  const Launch launch = launch_of(step, cgroup);
  const Submission submission{.request = {.job = launch.job.name, .step = step.name},
                              .kind = Founder::kScheduler,
                              .launch = launch,
                              .begins_run = true};
  Admission admission{context, submission};
  admission.reserve(submission, false, process::own_identity());
  const bool is_script = step.name == launcher::kBatchStep;
  WatchedStep watched{{process::own_identity(), placement_of(step, cgroup, daemon->identity()), launch},
                      step.pids.front(),
                      daemon->pid(),
                      is_script || step.arguments.empty() ? "sbatch" : step.arguments.front()};
  record::TaskNames names;
  if (!is_script)
    names.argv = recordable_command(context.settings.command_detail(), step.arguments,
                                    process::FileView{{.pid = step.pids.front()}});
  sys::FifoLock watch_lock = admission.claim(watched, names);

  watch_step(admission.run(), admission.task(), std::move(watch_lock), JOBHOOK_STEP_CHANNEL,
             [&]() -> std::optional<StepEnd> {
               jobhook_step_end told{};
               if (::recv(JOBHOOK_STEP_CHANNEL, &told, sizeof told, MSG_WAITALL) != sizeof told)
                 return std::nullopt;
               StepEnd end{static_cast<int>(told.wait_status),
                           {static_cast<double>(told.user_microseconds) / 1e6,
                            static_cast<double>(told.system_microseconds) / 1e6}};
               record::attempt([&] { ask_why(step, admission.task(), squeue, end); });
               return end;
             });
  ::send(JOBHOOK_STEP_CHANNEL, "", 1, MSG_NOSIGNAL);

  if (is_script && !launch.job.restarts) receive_restart_count();  // It came late.
  std::vector<sys::Fd> output = sys::receive_descriptors(sys::Fd{JOBHOOK_STEP_OUTPUT}, {});
  if (output.empty() || !context.settings.slurm_report.value_or(true)) return std::nullopt;
  sys::poll_until(JOBHOOK_STEP_CHANNEL, POLLIN, sys::now() + 10min);
  return EndedScript{context, launch.job.name, std::move(output.front())};
}

}  // namespace jobhook::job
