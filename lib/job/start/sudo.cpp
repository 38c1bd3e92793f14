#include "lib/job/start/sudo.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "lib/job/start/signal_relay.h"
#include "lib/process/process.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/poll.h"
#include "lib/sys/socket.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using Resource = decltype(RLIMIT_NOFILE);

// An abstract one, so that nothing is left behind.
std::string socket_named(const std::string& address) { return '\0' + ("jobhook-sudo-" + address); }

// A terminal is left to sudo, which may put one of its own in its place.
std::vector<int> inherited_descriptors() {
  std::vector<int> found;
  for (const sys::DirectoryEntry& entry : sys::list_directory("/proc/self/fd")) {
    const int fd = sys::to_number<int>(entry.name).value_or(-1);
    if (::fcntl(fd, F_GETFD) == 0 && (fd > STDERR_FILENO || ::isatty(fd) == 0)) found.push_back(fd);
  }
  return found;
}

// A file with the state, the run, the arguments and the environment, and then the descriptors themselves.
std::vector<int> pack(const SudoCall& call, const sys::Fd& file) {
  Caller::State state{.arguments = call.arguments.size(), .umask = ::umask(0), .process_group = ::getpgrp()};
  ::umask(state.umask);
  ::sigprocmask(SIG_BLOCK, nullptr, &state.blocked);
  for (int signal = 1; signal < NSIG; ++signal) {
    if (struct sigaction action{}; ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
      ::sigaddset(&state.ignored, signal);
  }
  for (size_t i = 0; i < state.limits.size(); ++i) ::getrlimit(static_cast<Resource>(i), &state.limits.at(i));
  std::vector<int> numbers = inherited_descriptors();
  for (const auto& [number, given] : {std::pair{STDOUT_FILENO, call.output}, {STDERR_FILENO, call.errors}}) {
    if (given != number && !sys::has(numbers, number)) numbers.push_back(number);
  }
  if (numbers.size() > state.descriptors.size())
    sys::refuse("--sudo can pass on at most {} open files; close some first", state.descriptors.size());
  std::ranges::copy(numbers, state.descriptors.begin());
  std::string text{reinterpret_cast<const char*>(&state), sizeof state};
  text.append(call.run).push_back('\0');
  for (const std::string& argument : call.arguments) text.append(argument).push_back('\0');
  for (char** entry = environ; *entry != nullptr; ++entry) text.append(*entry).push_back('\0');
  sys::write_all(file.get(), text, "the command's environment");
  std::vector<int> sent{file.get()};
  for (const int number : numbers)
    sent.push_back(number == STDOUT_FILENO ? call.output : number == STDERR_FILENO ? call.errors : number);
  return sent;
}

process::Pidfd start_sudo(std::vector<std::string> words, const std::optional<SignalRelay>& relay) {
  const auto sudo = sys::find_program("sudo", sys::environment_variable("PATH") + ":/usr/bin");
  if (!sudo) sys::refuse("sudo is not installed; run this as root");
  const pid_t pid = ::fork();
  if (pid < 0) sys::fail_errno("start sudo");
  if (pid > 0) return process::Pidfd::open(pid).value();
  if (relay) relay->restore();
  // sudo would read ahead in it.
  if (::isatty(STDIN_FILENO) == 0)
    ::dup2(sys::Fd{::open("/dev/null", O_RDONLY | O_CLOEXEC)}.get(), STDIN_FILENO);
  ::execv(sudo->c_str(), sys::argv_of(words).data());
  ::_exit(1);
}

// Empty if sudo has exited first. Anyone can connect.
sys::Fd await_root(const sys::Fd& listener, const process::Pidfd& sudo, std::optional<SignalRelay>& relay) {
  for (;;) {
    sys::PollSet set{{.fd = listener.get(), .events = POLLIN},
                     {.fd = sudo.fd(), .events = POLLIN},
                     {.fd = relay ? relay->fd() : -1, .events = POLLIN}};
    sys::poll_until(set, sys::Instant::max());
    if (sys::Fd peer = sys::accept_client(listener); peer && sys::peer_of(peer).account.uid == 0) return peer;
    if (set[1].revents != 0) return {};
    // There is no command yet to take it.
    for (const auto& received : relay ? relay->take(0, true) : std::vector<SignalRelay::Received>{}) {
      if (received.signal == SIGWINCH || received.signal == SIGURG) continue;
      relay->restore();
      static_cast<void>(std::raise(received.signal));
      relay->block();
    }
  }
}

}  // namespace

int call_sudo(const SudoCall& call) {
  const sys::Fd file{::memfd_create("caller", MFD_CLOEXEC)};
  const std::vector<int> descriptors = pack(call, file);
  const std::string address = sys::random_id(16);
  const sys::Fd listener = sys::listen_privately(socket_named(address), ::geteuid());
  const bool has_terminal = static_cast<bool>(sys::Fd{::open("/dev/tty", O_RDWR | O_CLOEXEC)});
  std::vector<std::string> words{"sudo", "--", sys::own_executable(), kCallerOption, address};
  if (!has_terminal) words.insert(words.begin() + 1, "-n");

  std::optional<SignalRelay> relay;
  call.relays_signals ? void(relay.emplace()) : void(std::signal(SIGCHLD, SIG_DFL));
  const process::Pidfd sudo = start_sudo(std::move(words), relay);
  const sys::Fd root = await_root(listener, sudo, relay);
  const bool has_met = root && sys::send_descriptors(root, descriptors, sys::now() + 10s);
  while (has_met && relay && !sudo.has_exited()) {
    sys::PollSet set{{.fd = sudo.fd(), .events = POLLIN}, {.fd = relay->fd(), .events = POLLIN}};
    sys::poll_until(set, sys::Instant::max());
    for (const SignalRelay::Received& received : relay->take(::getpgrp(), false))
      ::send(root.get(), &received, sizeof received, MSG_NOSIGNAL);
  }
  int status = 0;
  ::waitpid(sudo.pid(), &status, 0);
  if (!has_met) {
    sys::refuse("sudo did not run jobhook as root; {}",
                has_terminal ? "ask for the right to use it"
                             : "with no terminal it can't ask for a password, so it needs a NOPASSWD rule");
  }
  return status;
}

Caller::Caller(const std::string& address) : channel_{sys::connect_to(socket_named(address))} {
  const sys::Account peer = channel_ ? sys::peer_of(channel_).account : sys::Account{};
  if (::getuid() != 0 || !channel_ || std::to_string(peer.uid) != sys::environment_variable("SUDO_UID"))
    sys::refuse("{} is only for jobhook's own call of sudo; use --sudo", kCallerOption);
  account_ = sys::account_of(peer.uid);
  account_.gid = peer.gid;
  account_.groups = peer.groups;
  descriptors_ = sys::receive_descriptors(channel_, sys::now() + 10s);
  const std::string text =
      descriptors_.empty() ? "" : sys::read_from_start(descriptors_.front().get()).value_or("");
  if (text.size() <= sizeof state_ || text.back() != '\0')
    sys::fail("the jobhook that has called sudo has gone");
  descriptors_.erase(descriptors_.begin());
  std::memcpy(&state_, text.data(), sizeof state_);
  run_ = &text[sizeof state_];
  for (size_t at = sizeof state_ + run_.size() + 1; at < text.size(); at = text.find('\0', at) + 1)
    (arguments_.size() <= state_.arguments ? arguments_ : environment_).emplace_back(&text[at]);
  words_ = sys::argv_of(arguments_);

  for (size_t i = 0; i < descriptors_.size(); ++i) {
    if (state_.descriptors.at(i) <= STDERR_FILENO) ::dup2(descriptors_[i].get(), state_.descriptors.at(i));
  }
  for (int signal = 1; signal < NSIG; ++signal)
    static_cast<void>(std::signal(signal, ::sigismember(&state_.ignored, signal) == 1 ? SIG_IGN : SIG_DFL));
  ::sigprocmask(SIG_SETMASK, &state_.blocked, nullptr);
  ::fcntl(channel_.get(), F_SETOWN, ::getpid());
  ::fcntl(channel_.get(), F_SETSIG, SIGKILL);
  ::fcntl(channel_.get(), F_SETFL, O_NONBLOCK | O_ASYNC);
}

void Caller::take_environment() const {
  ::clearenv();
  for (const std::string& entry : environment_) {
    if (const size_t equals = entry.find('='); equals != std::string::npos)
      ::setenv(entry.substr(0, equals).c_str(), &entry[equals + 1], 0);
  }
}

void Caller::take_the_rest() const {
  ::umask(state_.umask);
  sys::allow_all_descriptors();
  // One may have the number that another is to get.
  const int highest = std::ranges::max(state_.descriptors);
  std::vector<sys::Fd> moved;
  moved.reserve(descriptors_.size());
  for (const sys::Fd& descriptor : descriptors_)
    moved.emplace_back(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, highest + 1));
  for (size_t i = 0; i < moved.size(); ++i) ::dup2(moved[i].get(), state_.descriptors.at(i));
  for (size_t i = 0; i < state_.limits.size(); ++i) {
    const auto resource = static_cast<Resource>(i);
    rlimit limit = state_.limits.at(i);
    if (::setrlimit(resource, &limit) == 0) continue;
    // sudo has lowered one that this root may not raise.
    ::getrlimit(resource, &limit);
    limit.rlim_cur = std::min(state_.limits.at(i).rlim_cur, limit.rlim_max);
    ::setrlimit(resource, &limit);
  }
}

}  // namespace jobhook::job
