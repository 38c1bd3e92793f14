// Three processes take part. The front stands in for the command: its caller waits for it and signals it. The
// watcher is its child, and outlives it if it is killed. The command is the watcher's child, so that its
// orphans are the watcher's too.
#include "lib/job/start/host_command.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/job/cgroups/detach.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/end/teardown.h"
#include "lib/job/engines/programs.h"
#include "lib/job/model/belonging.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/start/admission.h"
#include "lib/job/start/container.h"
#include "lib/job/start/extern_step.h"
#include "lib/job/start/interrupts.h"
#include "lib/job/start/oom_score.h"
#include "lib/job/start/placement.h"
#include "lib/job/start/room.h"
#include "lib/job/start/signal_relay.h"
#include "lib/job/start/submission.h"
#include "lib/job/store/copies.h"
#include "lib/job/store/last_runs.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/usage/describe.h"
#include "lib/job/watch/recovery.h"
#include "lib/job/watch/watcher.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/poll.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

struct Handover {
  const Context& context;
  const std::string& program;
  std::vector<std::string> arguments;
  SignalRelay& relay;
  EngineSockets& sockets;
  const std::optional<Reader>& reader;
  const Caller* caller;
  HostCommand command{.program = sys::valid_utf8(arguments.front()), .caller = process::own_identity()};
  sys::Pipe go = sys::make_pipe();      // From the front to the command.
  sys::Pipe status = sys::make_pipe();  // From the watcher to the front.
  std::optional<ThrashingAlarm> alarm;
};

[[noreturn]] void become_command(Handover& handover) {
  handover.go.write = {};
  char byte = 0;
  if (TEMP_FAILURE_RETRY(::read(handover.go.read.get(), &byte, 1)) != 1) ::_exit(kCannotRun);
  handover.relay.restore();
  if (handover.caller != nullptr) handover.caller->take_the_rest();
  if (handover.reader && !record::attempt([&] { sys::become(handover.reader->account); })) {
    fmt::print(stderr, "jobhook: cannot become user {}; see `jobhook log`\n",
               sys::quote(handover.reader->account.name));
    ::_exit(kCannotRun);
  }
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

  const auto service = handover.sockets.fork_service();
  // Before the command moves, or the watcher of an enclosing command would take it for one of its own.
  ::prctl(PR_SET_NAME, kWatcherName);
  std::optional<sys::FifoLock> watch_lock;
  std::optional<Run> run;
  Task task;
  {
    Admission admission{handover.context, StateDir::find(handover.context.user), token};
    HostCommand& command = handover.command;
    command.init = process::Pidfd::open(pid).value().identity();
    command.reaper = process::own_identity();
    if (service) command.engine_service = process::Pidfd::open(*service).value().identity();
    command.placement = place_command(admission, command);
    weigh_alike(admission.run(), admission.task(), pid, std::nullopt);
    watch_lock = admission.claim(
        command, {.argv = recordable_command(admission.run().state.command_detail, handover.arguments,
                                             process::FileView{{.pid = ::getpid()}})});
    admission.run().home()->add_to_index(reaper_key(command.reaper),
                                         {admission.run().name(), admission.task().id});
    if (command.placement.is_sampled()) admission.run().notify_leader();
    task = admission.task();
    run = std::move(admission.run());
  }
  // Whatever signals all of the caller's cgroup must reach the witness only if it reaches the command.
  const auto companions =
      handover.command.placement.is_sampled() ? std::vector<pid_t>{} : std::vector{handover.relay.witness()};
  std::vector<int> keep = run->descriptors();
  keep.insert(keep.end(), {watch_lock->fd(), ready_fd, handover.status.write.get()});
  detach(handover.context.user, keep, kWatcherName, companions);
  Watcher watcher{*run, task, *watch_lock, false};
  watcher.become_reaper(handover.sockets.engines(), [&](const process::Pidfd& init, const std::string& id) {
    join_build_step(handover.context, Run::reopen(handover.context.user, run->name()), task, init, id);
  });
  ready();
  if (const auto end = watcher.watch())
    sys::write_all(handover.status.write.get(), sys::to_text(Json(*end)), "the command's status");
  ::_exit(0);  // The kernel closes its many descriptors at once.
}

void wait_for_commands_room(Admission& admission, SignalRelay& relay, OnWaiting tell) {
  const sys::Instant tell_at = sys::now() + 5s;
  wait_for_room(admission, sys::Instant::max(), [&](sys::Duration pause) {
    sys::poll_until(relay.fd(), POLLIN, sys::now() + pause);
    for (const SignalRelay::Received& received : relay.take(0, true)) {
      if (sys::has(kInterrupts, received.signal)) throw Interrupted{received.signal};
    }
    if (tell && sys::now() >= tell_at) std::exchange(tell, nullptr)(admission.run().state.job);
  });
}

// Returns the token.
std::string reserve_command(Handover& handover, const Submission& submission, TaskRef& ref,
                            record::Scope& scope, const OnWaiting& on_waiting) {
  HostCommand& command = handover.command;
  Admission admission{handover.context, submission};
  Run& run = admission.run();
  command.launch = submission.launch;
  command.is_owner = is_owner(submission, run.state);
  admission.reserve(submission, false, command.caller);
  wait_for_commands_room(admission, handover.relay, on_waiting);
  command.adoptees = describe_adoptees(find_adoptees(run, submission.request.extern_pids));
  admission.provide_shared_memory(submission,
                                  [&] { return inspect_origin(cgroup::Path::own(), submission.launch); });
  ref = {run.name(), admission.task().id};
  scope = {{admission.task().step, admission.task().number.value()},
           reach_of(submission, admission.began_run())};
  run.home()->add_to_index(command_key(command.caller), ref);

  if (handover.reader) add_reader(run, *handover.reader);

  ::setenv("JOBHOOK_JOB", run.state.job.c_str(), 1);
  ::setenv("JOBHOOK_RUN", run.state.id.c_str(), 1);
  ::setenv("JOBHOOK_STEP", admission.task().step.c_str(), 1);
  run.state.shm_dir ? ::setenv("JOBHOOK_SHM", run.shm_path().c_str(), 1) : ::unsetenv("JOBHOOK_SHM");
  handover.sockets.listen(run, ref.task,
                          scope.reach != record::Scope::Reach::kJob &&
                              (submission.parent || run.state.founder != Founder::kHold));
  std::string token = admission.token();
  admission.commit();
  return token;
}

// A watcher that is stopped enforces nothing, and a server answers nobody.
void resume_stopped_children() {
  for (siginfo_t stopped{}; ::waitid(P_ALL, 0, &stopped, WSTOPPED | WNOHANG) == 0 && stopped.si_pid != 0;
       stopped = {}) {
    const auto stat = process::read_stat(stopped.si_pid);
    if (stat && traits_of(*stat).is_helper) ::kill(stopped.si_pid, SIGCONT);
  }
}

// The events that a run's processes pass to each `jobhook run` in it.
class Findings {
 public:
  explicit Findings(const Run& run) {
    follow(run);
    ::lseek(files_.back().get(), 0, SEEK_END);
  }

  // A restored run has a new file.
  void follow(const Run& run) {
    if (std::exchange(restorations_, run.state.restorations) != run.state.restorations)
      files_.push_back(run.dir().open_file(kFindings, O_RDONLY | O_CREAT));
  }

  void add_to(std::vector<Json>& events) const {
    for (const sys::Fd& file : files_) {
      const std::string text = file ? sys::read_all(file.get(), kFindings) : "";
      for (const std::string_view line : sys::split(text, "\n")) {
        if (auto event = sys::parse_state(line)) events.push_back(std::move(*event));
      }
    }
  }

 private:
  std::vector<sys::Fd> files_;
  int restorations_ = -1;
};

// Returns whether `fd` became readable before the deadline.
bool attend(Handover& handover, Run& run, const std::string& task_id, const process::Pidfd& command, int fd,
            sys::Instant deadline) {
  sys::PollSet set{{.fd = fd, .events = POLLIN}, {.fd = handover.relay.fd(), .events = POLLIN}};
  record::attempt([&] { handover.sockets.serve(run); });
  handover.sockets.add_to(set);
  sys::poll_until(set, deadline);
  if (set[1].revents != 0) relay_signals(handover.relay, run, task_id, command, false);
  if (handover.alarm) record::attempt([&] { handover.alarm->check(); });
  return set.front().revents != 0;
}

void reap_all_but(pid_t command) {
  for (siginfo_t exited{}; ::waitid(P_ALL, 0, &exited, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                           exited.si_pid != 0 && exited.si_pid != command;
       exited = {})
    ::waitpid(exited.si_pid, nullptr, 0);
}

// The watcher was killed, so the command and its orphans are now this process's children.
CommandEnd outlive_watcher(Handover& handover, Run& run, const StepState& step, Task task,
                           const process::Pidfd& command, Findings& findings) {
  bool is_reaper = false;
  for (bool has_exited = false, is_last = false; !is_last;) {
    is_last = has_exited;
    record::attempt([&] {
      if (!run.home()->is_intact() && (!run.follow() || !run.has(task)))
        std::ignore = run.restore(step, task);
      findings.follow(run);
      run.change_task(task.id, [&](Task& stored) {
        if (!is_reaper && stored.placement().selector())
          std::get<Tracked>(stored.placed()->row).selector.reaper = process::own_identity();
        task = stored;
      });
      is_reaper = true;
      if (is_last || !run.is_watched(task.id)) recover(run, is_last ? sys::now() + 60s : sys::Instant{});
      resume_stopped_children();
      reap_all_but(command.pid());
    });
    has_exited = is_last || attend(handover, run, task.id, command, command.fd(), sys::now() + 250ms);
  }
  int waited = 0;
  const auto status =
      ::waitpid(command.pid(), &waited, WNOHANG) == command.pid() ? waited : command.wait_status();
  if (!status) sys::fail("the command's watcher was killed, and its exit status was lost");
  return {*status, cut_short_by(task, process::exit_code(*status), run.state.grace, sys::now())};
}

Submission submit(const Context& context, const Invocation& invocation) {
  Submission submission = submission_of_command(context, invocation.request);
  submission.history = invocation.history;
  auto& job = submission.request.job;
  if (invocation.run) {
    if (!job) sys::refuse("--run names a run of a job; give --job too");
    const std::string name = run_name({.job = *job, .id = *invocation.run});
    const auto home = StateDir::find(context.user);
    if (!home || !sys::has(home->runs_of(sys::label(*job)), name)) refuse_unknown_run(*job, *invocation.run);
    // It leaves the run that encloses it.
    if (submission.only_run != name && std::exchange(submission.parent, std::nullopt))
      submission.request.step = invocation.request.step;
    submission.only_run = name;
  }
  if (!job) {
    job =
        fmt::format("{}-{}", sys::label(sys::base_name(invocation.program).substr(0, 20)), sys::random_id(6));
    submission.is_inherited = false;
  }
  note_if_leaving_job(context, submission);
  if (!submission.parent) recover_job(context.user, *job);
  return submission;
}

}  // namespace

CommandResult run_host_command(const Context& context, const Invocation& invocation, EngineSockets& sockets,
                               const OnThrashing& on_thrashing) {
  ::prctl(PR_SET_NAME, "jobhook");  // What containers beneath it look for among their ancestors.
  const Submission submission = submit(context, invocation);
  SignalRelay relay{invocation.caller};
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  TaskRef ref;
  CommandResult result;
  Handover handover{context, invocation.program, invocation.arguments, relay,
                    sockets, invocation.reader,  invocation.caller};
  const std::string token = reserve_command(handover, submission, ref, result.scope, invocation.on_waiting);
  Run run = Run::reopen(context.user, ref.run);
  Findings findings{run};
  const auto has_other_run = [&] {
    return run.home()->runs_of(Run::label_in(run.name())).size() > (run.exists() ? 1 : 0);
  };
  // After a gap, the next command of a shared job begins another run.
  result.is_one_of_several =
      has_other_run() || result.scope.reach == record::Scope::Reach::kBeneathAndUnclaimed ||
      (result.scope.reach == record::Scope::Reach::kBeneath && run.state.founder != Founder::kHold);
  pid_t watcher = 0;
  try {
    watcher = sys::spawn_background("start the command", [&](const sys::Ready& ready, int ready_fd) {
      watch_command(handover, token, ready, ready_fd);
    });
  } catch (const sys::Error&) {
    handover.go.write = {};
    if (const auto task = run.task(ref.task); task && task->is<Reservation>()) withdraw(run, *task);
    wait_for_end(run, sys::now() + (run.keeper() ? 0s : 5s));
    throw;
  }
  handover.status.write = {};
  sockets.hand_over_service();

  const auto task = run.task(ref.task);
  const StepState step = run.step(result.scope.command.step).value_or(StepState{});
  const auto command = task ? process::Pidfd::open(task->workload()->init) : std::nullopt;
  if (command && !submission.request.extern_pids.empty())
    adopt_into_job(context, run, submission.request.extern_pids);
  if (command) {
    run.reload();
    if (invocation.reader) record::attempt([&] { copy_record(run, *invocation.reader, Stage::kBegun); });
    join_trace(context, run, *task, submission.request.trace);
    sockets.serve(run);
    handover.alarm.emplace(run, task->step, task->parent.has_value(), on_thrashing);
    relay_signals(relay, run, ref.task, *command, true);
    sys::write_all(handover.go.write.get(), "!", "to the command");
    while (!attend(handover, run, ref.task, *command, handover.status.read.get(), sys::now() + 1s)) {
      record::attempt([&] {
        resume_stopped_children();
        if (!run.home()->is_intact() && run.follow()) findings.follow(run);
      });
    }
  }
  auto end = sys::state_in<CommandEnd>(sys::read_all(handover.status.read.get(), "the command's status"));
  ::waitpid(watcher, nullptr, 0);
  if (!end && !command) sys::fail("the command was stopped before it could start");
  static_cast<CommandEnd&>(result) =
      end ? *end : outlive_watcher(handover, run, step, *task, *command, findings);
  result.job = run.state.job;
  result.run = run.state.id;
  result.record = run.state.record;
  result.findings = {record::to_line(start_event(run.state, "")), record::to_line(start_event(step))};
  record::attempt([&] {
    run.reload();
    sockets.finish(run);
    if (handover.command.is_owner && run.state.is_ending &&
        wait_for_end(run, sys::now() + longest_stop(run.state) + 45s)) {
      sockets.close();
      wait_for_engines(run);
    }
    const auto last = find_last_run(*run.home(), result.record.records, result.record.folder);
    result.is_one_of_several |= has_other_run() || (last && last->file != result.record.file);
  });
  record::attempt([&] { findings.add_to(result.findings); });
  return result;
}

}  // namespace jobhook::job
