#include "lib/job/start/signal_relay.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "lib/job/engines/programs.h"
#include "lib/job/start/sudo.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

namespace {

[[noreturn]] void be_witness(int socket) {
  sigset_t signals;
  ::sigfillset(&signals);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_NAME, kWitnessName);
  record::attempt([&] {
    sys::close_all_but({socket});
    // Nor must `pkill -f` take it for the front.
    std::memset(program_invocation_name, 0, sys::read_kernel_file("/proc/self/cmdline").value_or("").size());
  });
  for (signalfd_siginfo asked{}; ::read(socket, &asked, sizeof asked) == sizeof asked;) {
    ::sigemptyset(&signals);
    ::sigaddset(&signals, static_cast<int>(asked.ssi_signo));
    siginfo_t had{};
    const timespec at_once{};
    const bool is_same =
        ::sigtimedwait(&signals, &had, &at_once) > 0 && had.si_pid == static_cast<pid_t>(asked.ssi_pid);
    ::send(socket, &is_same, 1, MSG_NOSIGNAL);
  }
  ::_exit(0);
}

}  // namespace

SignalRelay::SignalRelay(const Caller* caller) : caller_{caller} {
  // Job control acts on the whole process group, this process included.
  sigset_t blocked;
  ::sigfillset(&blocked);
  for (const int own : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    ::sigdelset(&blocked, own);
  ::sigprocmask(SIG_BLOCK, &blocked, &given_mask_);
  blocked_ = blocked;
  if (caller_ != nullptr) ::fcntl(caller_->channel(), F_SETSIG, SIGIO);
  // If it were ignored, children's statuses would be thrown away.
  const struct sigaction standard {};
  ::sigaction(SIGCHLD, &standard, &given_child_action_);
  ::sigdelset(&blocked, SIGCHLD);
  signals_ = sys::Fd{::signalfd(-1, &blocked, SFD_NONBLOCK | SFD_CLOEXEC)};
  if (!signals_) sys::fail_errno("take signals");

  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    sys::fail_errno("make a socket");
  to_witness_ = sys::Fd{ends[0]};
  const sys::Fd witnesses_end{ends[1]};
  const pid_t pid = ::fork();
  if (pid == 0) be_witness(witnesses_end.get());
  if (pid > 0) witness_ = process::Pidfd::open(pid);
  if (!witness_) sys::fail_errno("start a process to receive signals");
}

SignalRelay::~SignalRelay() {
  if (caller_ != nullptr) ::fcntl(caller_->channel(), F_SETFL, O_NONBLOCK);
  if (witness_->signal(SIGKILL)) ::waitpid(witness_->pid(), nullptr, 0);
  sys::drain(signals_.get());  // The command has had them, and its status says what came of them.
  restore();
}

void SignalRelay::restore() const {
  ::sigaction(SIGCHLD, &given_child_action_, nullptr);
  ::sigprocmask(SIG_SETMASK, &given_mask_, nullptr);
}

void SignalRelay::block() const {
  const struct sigaction standard {};
  ::sigaction(SIGCHLD, &standard, nullptr);
  ::sigprocmask(SIG_BLOCK, &blocked_, nullptr);
}

bool SignalRelay::witness_had(const signalfd_siginfo& signal) {
  // This fails, but first waits for the lock under which the kernel signals a group's members in turn.
  ::setpgid(INT_MAX, 0);
  bool had = false;
  if (::send(to_witness_.get(), &signal, sizeof signal, MSG_NOSIGNAL) < 0) return false;
  witness_->signal(SIGCONT);
  if (sys::poll_until(to_witness_.get(), POLLIN, sys::now() + 5s) && ::read(to_witness_.get(), &had, 1) == 1)
    return had;
  to_witness_ = {};  // A late answer would be taken for that to the next question.
  return false;
}

std::vector<SignalRelay::Received> SignalRelay::take(pid_t commands_group, bool are_early) {
  std::vector<Received> received;
  for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) == sizeof signal;) {
    if (caller_ != nullptr && signal.ssi_signo == SIGIO && signal.ssi_code > 0) continue;
    const bool was_to_group = witness_had(signal);
    const bool had_it = was_to_group && !are_early && commands_group == ::getpgrp();
    const auto sender = static_cast<pid_t>(signal.ssi_pid);
    // The parent is sudo, whose signals the caller has had as well.
    const bool comes_again =
        caller_ != nullptr && !had_it &&
        (sender == ::getppid() || (was_to_group && ::getpgrp() == caller_->process_group()));
    if (sender != ::getpid() && !comes_again)
      received.push_back({static_cast<int>(signal.ssi_signo), sender, had_it});
    if (received.size() == NSIG) break;  // A flood must not hold up the first.
  }
  for (Received passed; caller_ != nullptr;) {
    const ssize_t count = ::read(caller_->channel(), &passed, sizeof passed);
    if (count == 0) static_cast<void>(std::raise(SIGKILL));  // As the caller was.
    if (count != sizeof passed) break;
    passed.has_reached_command &= !are_early && commands_group == caller_->process_group();
    received.push_back(passed);
  }
  return received;
}

}  // namespace jobhook::job
