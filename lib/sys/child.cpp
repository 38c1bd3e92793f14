#include "lib/sys/child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <tuple>
#include <utility>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/poll.h"
#include "lib/sys/text.h"

namespace jobhook::sys {
namespace {

constexpr std::string_view kSuccess = "+";
constexpr std::string_view kRefused = "!";
constexpr Duration kBackgroundPatience = 60s;

pid_t fork_for(std::string_view purpose) {
  std::fflush(nullptr);  // NOLINT(cert-err33-c): only so that the child has nothing to print twice.
  const pid_t pid = ::fork();
  if (pid < 0) fail_errno("start a process to {}", purpose);
  return pid;
}

void tell_parent(Fd& pipe, std::string_view message) {
  if (pipe) std::ignore = ::write(pipe.get(), message.data(), message.size());
  pipe = {};
}

[[noreturn]] void run_and_exit(Fd& pipe, const std::function<void()>& work) {
  try {
    work();
    tell_parent(pipe, kSuccess);
    ::_exit(0);
  } catch (const Refusal& refusal) {
    tell_parent(pipe, std::string{kRefused} + refusal.what());
    ::_exit(1);
  } catch (const std::exception& error) {
    tell_parent(pipe, error.what());
    ::_exit(1);
  }
}

void end_child(pid_t child) {
  ::kill(child, SIGKILL);  // An unreaped child's pid can't be reused.
  wait_until(now() + 5s, [&] { return ::waitpid(child, nullptr, WNOHANG) != 0; });
}

void await_success(pid_t child, const Fd& pipe, std::string_view purpose, Duration patience) {
  bool answered = false;
  try {
    answered = poll_until(pipe.get(), POLLIN, now() + patience);
  } catch (const Error&) {
    end_child(child);  // The caller undoes the work, so the child must not go on with it.
    throw;
  }
  std::string answer(4096, '\0');
  answer.resize(answered ? std::max<ssize_t>(::read(pipe.get(), answer.data(), answer.size()), 0) : 0);
  if (answer == kSuccess) return;
  end_child(child);
  if (!answered) fail("cannot {}: no answer within {:.0f} s", purpose, seconds(patience));
  if (answer.empty()) throw Error{fmt::format("cannot {}: its process was killed", purpose), EINTR};
  if (answer.starts_with(kRefused)) refuse("{}", answer.substr(kRefused.size()));
  fail("cannot {}: {}", purpose, answer);
}

}  // namespace

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("make a pipe");
  return {Fd{ends[0]}, Fd{ends[1]}};
}

void run_in_child(std::string_view purpose, Duration patience, const std::function<void()>& work,
                  const std::function<void(pid_t)>& prepare) {
  Pipe go = make_pipe();
  Pipe result = make_pipe();
  const pid_t child = fork_for(purpose);
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // It shares the parent's locks.
    go.write = {};
    char byte = 0;
    if (::read(go.read.get(), &byte, 1) != 1) ::_exit(1);
    run_and_exit(result.write, work);
  }
  result.write = {};
  try {
    if (prepare) prepare(child);
    write_all(go.write.get(), kSuccess, "to a child");
  } catch (const Error&) {
    end_child(child);
    throw;
  }
  await_success(child, result.read, purpose, patience);
  ::waitpid(child, nullptr, 0);
}

pid_t spawn_background(std::string_view purpose, const std::function<void(const Ready&, int)>& body) {
  Pipe result = make_pipe();
  const pid_t child = fork_for(purpose);
  if (child == 0) {
    run_and_exit(result.write,
                 [&] { body([&] { tell_parent(result.write, kSuccess); }, result.write.get()); });
  }
  result.write = {};
  await_success(child, result.read, purpose, kBackgroundPatience);
  return child;
}

void run_without_hanging(Duration patience, const std::function<void()>& work) {
  constexpr size_t kMostHanging = 8;
  static std::vector<pid_t> hanging;
  std::erase_if(hanging, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
  if (hanging.size() >= kMostHanging) fail("cannot write: {} earlier writes still hang", hanging.size());
  Pipe result = make_pipe();
  const pid_t child = fork_for("write");
  if (child == 0) {
    run_and_exit(result.write, [&] {
      ::prctl(PR_SET_NAME, kWriterName);
      detach_from_caller({result.write.get()});
      work();
    });
  }
  result.write = {};
  if (hanging.empty() && poll_until(result.read.get(), POLLIN, now() + patience)) {
    ::waitpid(child, nullptr, 0);
  } else {
    hanging.push_back(child);
  }
}

std::string output_of(std::vector<std::string> command, Instant deadline) {
  const Fd output{::memfd_create("output", MFD_CLOEXEC)};
  const pid_t child = fork_for("run " + command.front());
  if (child == 0) {
    ::dup2(output.get(), STDOUT_FILENO);
    for (const int stream : {STDIN_FILENO, STDERR_FILENO}) ::fcntl(stream, F_SETFD, 0);
    const sigset_t none{};
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::execvp(command.front().c_str(), argv_of(command).data());
    ::_exit(1);
  }
  if (!wait_until(deadline, [&] { return ::waitpid(child, nullptr, WNOHANG) != 0; })) end_child(child);
  ::lseek(output.get(), 0, SEEK_SET);
  return read_all(output.get(), command.front() + "'s output");
}

void wake_promptly() {
  // The first version of the kernel's sched_attr, which only newer C libraries declare.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{};
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.runtime = std::chrono::nanoseconds{300us}.count();
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void close_all_but(std::vector<int> keep) {
  keep.push_back(-1);
  for (const auto& entry : list_directory("/proc/self/fd")) {
    if (const int fd = to_number<int>(entry.name).value_or(-1); !has(keep, fd)) ::close(fd);
  }
}

void detach_from_caller(std::vector<int> keep) {
  ::setsid();
  if (::chdir("/") != 0) fail_errno("change to /");
  close_all_but(std::move(keep));
  occupy_standard_streams();
}

std::vector<char*> argv_of(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

void occupy_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    // Close-on-exec, so that a command run from here finds the stream closed as it was.
    if (::fcntl(stream, F_GETFD) < 0 && ::open("/dev/null", O_RDWR | O_CLOEXEC) != stream)
      fail_errno("open /dev/null");
  }
}

}  // namespace jobhook::sys
