#include "lib/job/watch/reaper.h"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <optional>

#include "lib/job/engines/programs.h"
#include "lib/sys/error.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

Reaper::Reaper(pid_t command) : command_{command} {
  sigset_t child{};
  ::sigaddset(&child, SIGCHLD);
  signals_ = sys::Fd{::signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC)};
  if (!signals_) sys::fail_errno("watch for children's exits");
}

bool Reaper::reap_one(idtype_t type, pid_t which, Meter& meter) {
  siginfo_t exited{};
  // Another thread may be holding processes. Those are not for this one to wait for, but a child's stop is
  // told to it too.
  if (::waitid(type, which, &exited, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) != 0 || exited.si_pid == 0)
    return false;
  if (exited.si_code == CLD_TRAPPED) return ::waitid(P_PID, exited.si_pid, &exited, WSTOPPED | WNOHANG) == 0;
  const bool is_command = exited.si_pid == command_ && !status_;
  // What an engine's monitor or another watcher has reaped belongs to another task.
  const auto zombie = process::read_stat(exited.si_pid);
  const bool is_member = zombie && (is_command || !is_infrastructure(*zombie, ::getpid()));
  const auto io_before = is_member ? io_of_children(::getpid()) : std::nullopt;
  int status = 0;
  rusage used{};
  ::wait4(exited.si_pid, &status, 0, &used);
  if (is_member) {
    meter.note_exit(*zombie, io_between(io_before, io_of_children(::getpid())));
    meter.note_peak(static_cast<uint64_t>(used.ru_maxrss) * 1024);
  }
  if (is_command) status_ = status;
  return true;
}

bool Reaper::reap(Meter& meter) {
  sys::drain(signals_.get());
  if (!status_) reap_one(P_PID, command_, meter);
  // Processes that fork and exit without end must neither keep the watcher from its work nor use up the pids.
  const sys::Instant enough = sys::now() + 20ms;
  while (sys::now() < enough) {
    if (!reap_one(P_ALL, 0, meter)) return false;
  }
  for (int status = 0; sys::now() < enough + 50ms;) {
    const pid_t pid = ::waitpid(-1, &status, WNOHANG | __WNOTHREAD);
    if (pid <= 0) return false;
    if (pid == command_ && !status_ && !WIFSTOPPED(status)) status_ = status;
  }
  return true;
}

bool Reaper::has_children() {
  siginfo_t any{};
  return ::waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace jobhook::job
