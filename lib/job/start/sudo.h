#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <csignal>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/sys/fd.h"
#include "lib/sys/user.h"

// sudo changes the environment, the umask, the limits and the descriptors, and each sudo does so in its own
// way. It also logs the arguments, and sudo-rs fails at one that is not UTF-8. So the user's jobhook stays,
// and hands all these to root's through a socket, which then carries its signals.
namespace jobhook::job {

inline constexpr const char* kCallerOption = "--caller";

struct SudoCall {
  std::vector<std::string> arguments;  // For jobhook.
  std::string run;                     // The one that is meant, if they name a job that has several.
  bool relays_signals = false;
  int output = STDOUT_FILENO;
  int errors = STDERR_FILENO;
};
// Returns the wait status. Refuses if sudo does not run jobhook.
int call_sudo(const SudoCall& call);

// The user's jobhook, as root's sees it. This process is killed when that one has gone.
class Caller {
 public:
  // `address` is the value of the option. It takes over the caller's standard streams and signal state.
  explicit Caller(const std::string& address);

  [[nodiscard]] const sys::Account& account() const { return account_; }
  [[nodiscard]] const std::string& run() const { return run_; }
  // As `main` would have had them.
  [[nodiscard]] std::span<char*> words() { return {words_.data(), words_.size() - 1}; }
  [[nodiscard]] mode_t umask() const { return state_.umask; }
  [[nodiscard]] pid_t process_group() const { return state_.process_group; }
  // It has a `SignalRelay::Received` for each signal.
  [[nodiscard]] int channel() const { return channel_.get(); }

  void take_environment() const;
  // For a process that is about to become the command.
  void take_the_rest() const;

  struct State {
    size_t arguments = 0;  // How many.
    mode_t umask = 0;
    pid_t process_group = 0;
    sigset_t blocked{};
    sigset_t ignored{};
    std::array<rlimit, RLIM_NLIMITS> limits{};
    std::array<int, 252> descriptors{};  // Their numbers.
  };

 private:
  sys::Fd channel_;
  sys::Account account_;
  State state_;
  std::string run_;
  std::vector<std::string> arguments_{"jobhook"};
  std::vector<char*> words_;
  std::vector<std::string> environment_;
  std::vector<sys::Fd> descriptors_;
};

}  // namespace jobhook::job
