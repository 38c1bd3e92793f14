#pragma once

#include <sys/signalfd.h>

#include <csignal>
#include <optional>
#include <vector>

#include "lib/process/process.h"
#include "lib/sys/clock.h"

namespace jobhook::job {

class Caller;

// While it exists, signals that would end this process are blocked, to be passed on to a command.
// The command has had those that were sent to the whole process group, and the kernel does not say which they
// are. So a second process in the group, the witness, does nothing but receive them too.
class SignalRelay {
 public:
  // Under --sudo it is the caller that gets them, and passes them on.
  explicit SignalRelay(const Caller* caller = nullptr);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  [[nodiscard]] pid_t witness() const { return witness_->pid(); }
  // For the command, which is to start with the signal state that this process was given.
  void restore() const;
  void block() const;
  // Readable when there are signals to take.
  [[nodiscard]] int fd() const { return signals_.get(); }

  struct Received {
    int signal = 0;
    pid_t sender = 0;
    bool has_reached_command = false;
  };
  // All that have come so far. The command may not have been there for early ones.
  std::vector<Received> take(pid_t commands_group, bool are_early);

 private:
  bool witness_had(const signalfd_siginfo& signal);

  const Caller* caller_;
  sigset_t blocked_{};
  sigset_t given_mask_{};
  struct sigaction given_child_action_ {};
  sys::Fd signals_;
  sys::Fd to_witness_;
  std::optional<process::Pidfd> witness_;
};

}  // namespace jobhook::job
