#include "lib/job/reaper.h"

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "lib/process/spared.h"
#include "lib/sys/error.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

Reaper::Reaper(pid_t command) : command_{command} {
  sigset_t child{};
  ::sigaddset(&child, SIGCHLD);
  signals_ = sys::Fd{::signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC)};
  if (!signals_) sys::fail_errno("watch for children's exits");
}

void Reaper::reap(Meter& meter) {
  // A process that forks and exits without end must not keep the watcher from its other work.
  constexpr int kMostAtOnce = 4096;
  sys::drain(signals_.get());
  for (int reaped = 0; reaped < kMostAtOnce; ++reaped) {
    siginfo_t exited{};
    if (::waitid(P_ALL, 0, &exited, WEXITED | WNOHANG | WNOWAIT) != 0 || exited.si_pid == 0) return;
    // What conmon or another watcher has reaped belongs to another task.
    const auto zombie = process::read_stat(exited.si_pid);
    const bool is_member =
        zombie && (exited.si_pid == command_ || !process::is_infrastructure(*zombie, ::getpid()));
    if (is_member) meter.note_exit(*zombie);
    int status = 0;
    rusage used{};
    ::wait4(exited.si_pid, &status, 0, &used);
    if (is_member) meter.note_peak(static_cast<uint64_t>(used.ru_maxrss) * 1024);
    if (exited.si_pid == command_ && !status_) status_ = status;
  }
}

}  // namespace jobhook::job
