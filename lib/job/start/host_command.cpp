// Three processes take part. The front stands in for the command: its caller waits for it and signals it. The
// watcher is its child, and outlives it if it is killed. The command is the watcher's child, so that its
// orphans are the watcher's too.
#include "lib/job/start/host_command.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/job/control.h"
#include "lib/job/end/recovery.h"
#include "lib/job/end/teardown.h"
#include "lib/job/shared_memory.h"
#include "lib/job/start/admission.h"
#include "lib/job/start/extern_step.h"
#include "lib/job/start/placement.h"
#include "lib/job/start/signal_relay.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/watch/detach.h"
#include "lib/job/watch/watcher.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

struct Handover {
  const Context& context;
  const std::string& program;
  std::vector<std::string> arguments;
  const SignalRelay& relay;
  sys::Pipe go = sys::make_pipe();      // From the front to the command.
  sys::Pipe status = sys::make_pipe();  // From the watcher to the front.
};

[[noreturn]] void become_command(Handover& handover) {
  handover.go.write = {};
  char byte = 0;
  if (TEMP_FAILURE_RETRY(::read(handover.go.read.get(), &byte, 1)) != 1) ::_exit(kCannotRun);
  handover.relay.restore();
  ::execvp(handover.program.c_str(), sys::argv_of(handover.arguments).data());
  const int cause = errno;
  fmt::print(stderr, "jobhook: cannot run {}: {}\n", sys::quote(handover.program), std::strerror(cause));
  ::_exit(cause == ENOENT ? kNotFound : kCannotRun);
}

void watch_command(Handover& handover, const std::string& token, const sys::Ready& ready, int ready_fd) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t pid = ::fork();
  if (pid < 0) sys::fail_errno("start the command");
  if (pid == 0) {
    ::close(ready_fd);  // Its end tells the front of the watcher's death.
    become_command(handover);
  }

  std::optional<sys::Post> post;
  TaskRef ref;
  {
    const auto command = process::Process::open(pid).value();
    Admission admission{handover.context, token};
    admission.task().init = command.identity();
    place_command(handover.context, admission.run(), admission.task(), command);
    refuse_unless_traceable(handover.context, admission.run(), admission.task());
    post = admission.claim();
    admission.commit();
    if (admission.task().is_sampled()) ring_leader(admission.run());
    ref = {admission.run().name(), admission.task().id};
  }
  become_watcher(handover.context.user, {post->fd(), ready_fd, handover.status.write.get()});
  Watcher watcher{handover.context.user, ref, *post, false};
  watcher.become_reaper();
  ready();
  if (const auto status = watcher.watch())
    sys::write_all(handover.status.write.get(), std::to_string(*status), "the command's status");
}

std::string reserve_command(const Context& context, const Applicant& applicant, const std::string& program,
                            TaskRef& ref) {
  const process::Identity self = process::own_identity();
  Admission admission{context, applicant};
  Run& run = admission.run();
  if (admission.began_run()) {
    run.state.owner = self;
    run.save();
  }
  admission.reserve(applicant, Kind::kCommand, self);
  TaskState& task = admission.task();
  task.command = sys::valid_utf8(program);
  task.ends_job = admission.began_run();
  find_adoptees(run, task.extern_pids);
  provide_shared_memory(context, run, applicant, admission.began_run(),
                        {.group = cgroup::Group::own(), .launch = applicant.launch});
  run.save(task);
  ref = {run.name(), task.id};
  run.home()->add_to_index(command_key(self.pid, self.start_time), ref);

  ::setenv("JOBHOOK_JOB", run.state.job.c_str(), 1);
  ::setenv("JOBHOOK_STEP", task.step.c_str(), 1);
  run.state.area ? ::setenv("JOBHOOK_SHM", area_path(run).c_str(), 1) : ::unsetenv("JOBHOOK_SHM");
  std::string token = admission.token();
  admission.commit();
  return token;
}

// The watcher was killed, so the command and its orphans are now this process's children.
int outlive_watcher(Run& run, const std::string& task_id, const process::Process& command,
                    SignalRelay& relay) {
  {
    const sys::Lock lock = run.lock();
    if (auto task = run.task(task_id); task && task->marks) {
      task->marks->reaper = process::own_identity();
      run.save(*task);
    }
  }
  recover(run, {});
  relay.relay_until_readable(command, command.fd());
  recover(run, sys::now() + 60s);
  int status = 0;
  if (::waitpid(command.pid(), &status, WNOHANG) == command.pid()) return status;
  if (const auto kept = command.wait_status()) return *kept;
  sys::fail("the command's watcher was killed, and its exit status was lost");
}

}  // namespace

CommandResult run_host_command(const Context& context, config::Request request, const std::string& program,
                               const std::vector<std::string>& arguments) {
  ::prctl(PR_SET_NAME, "jobhook");  // What containers beneath it look for among their ancestors.
  Applicant applicant = apply_for_command(context, std::move(request));
  if (!applicant.request.job)
    applicant.request.job =
        fmt::format("{}-{}", sys::label(sys::base_name(program).substr(0, 20)), sys::random_id(6));
  if (!applicant.only_run) recover_job(context.user, *applicant.request.job);

  SignalRelay relay;
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  TaskRef ref;
  const std::string token = reserve_command(context, applicant, arguments.front(), ref);
  Run run = Run::open(StateDir::find(context.user), ref.run).value();
  Handover handover{context, program, arguments, relay};
  pid_t watcher = 0;
  try {
    watcher = sys::spawn_background("start the command", [&](const sys::Ready& ready, int ready_fd) {
      watch_command(handover, token, ready, ready_fd);
    });
  } catch (const sys::Error&) {
    handover.go.write = {};
    if (const auto task = run.task(ref.task); task && task->is_reservation()) withdraw(run, *task);
    wait_for_end(run, sys::now() + (run.state.owner == process::own_identity() ? 5s : 0s));
    throw;
  }
  handover.status.write = {};

  const auto task = run.task(ref.task);
  const auto command = task ? process::Process::open(task->init.value()) : std::nullopt;
  if (command && !task->extern_pids.empty()) adopt_into_job(context, run, task->extern_pids);
  if (command) {
    run.reload();
    join_trace(context, run, *task);
    sys::write_all(handover.go.write.get(), "!", "to the command");
    relay.relay_until_readable(*command, handover.status.read.get());
  }
  auto status = sys::to_number<int>(sys::read_all(handover.status.read.get(), "the command's status"));
  ::waitpid(watcher, nullptr, 0);
  if (!status && !command) sys::fail("the command was stopped before it could start");
  if (!status) status = outlive_watcher(run, ref.task, *command, relay);
  if (run.state.owner == process::own_identity()) wait_for_end(run, sys::now() + run.state.grace + 45s);
  return {*status, run.state.job, run.state.id};
}

}  // namespace jobhook::job
