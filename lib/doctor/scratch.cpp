#include "lib/doctor/scratch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <system_error>

#include "lib/engine/client.h"
#include "lib/process/process.h"
#include "lib/process/tree.h"
#include "lib/sys/child.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/fd.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

constexpr std::array kEndingSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
constexpr sys::Duration kProgramPatience = 120s;
constexpr sys::Duration kChildPatience = kProgramPatience + 30s;

void redirect(int stream, const std::string& path, int flags) {
  const sys::Fd file{::open(path.c_str(), flags | O_CLOEXEC, 0600)};
  if (!file || ::dup2(file.get(), stream) < 0) sys::fail_errno("open {}", path);
}

pid_t start_program(std::vector<std::string> words, const posix_spawnattr_t* attributes = nullptr) {
  const std::vector<char*> pointers = sys::argv_of(words);
  pid_t pid = 0;
  errno = ::posix_spawn(&pid, pointers.front(), nullptr, attributes, pointers.data(), environ);
  if (errno != 0) sys::fail_errno("run {}", words.front());
  return pid;
}

// Nothing if it took too long, and was killed for that.
std::optional<int> await_status(pid_t child) {
  int status = 0;
  if (sys::wait_until(sys::now() + kProgramPatience, [&] { return ::waitpid(child, &status, WNOHANG) != 0; }))
    return status;
  ::kill(child, SIGKILL);  // An unreaped child's pid can't be reused.
  return std::nullopt;
}

bool has_succeeded(const std::string& program, std::optional<int> status) {
  if (!status) sys::fail("{} gave no answer within {:.0f} s", program, sys::seconds(kProgramPatience));
  return *status == 0;
}

// Rootless podman leaves a process to keep its namespaces.
void kill_descendants() {
  sys::wait_until(sys::now() + 5s, [] {
    for (const process::Stat& stat : process::descendants(::getpid())) {
      if (const auto process = process::Pidfd::open(stat)) process->signal(SIGKILL);
    }
    return ::waitpid(-1, nullptr, WNOHANG) < 0;
  });
}

}  // namespace

const std::string& Output::answer() const {
  if (!succeeded) sys::fail("{}", engine::reason_in(errors));
  return text;
}

Scratch::Scratch() {
  const std::string given = sys::environment_variable("TMPDIR");
  const std::string parent = given.starts_with('/') ? given : "/tmp";
  path_ = parent + "/jobhook-doctor.XXXXXX";
  sigset_t blocked{};
  for (const int signal : kEndingSignals) ::sigaddset(&blocked, signal);
  ::sigprocmask(SIG_BLOCK, &blocked, &callers_mask_);
  if (::mkdtemp(path_.data()) != nullptr) return;
  const int cause = errno;
  ::sigprocmask(SIG_SETMASK, &callers_mask_, nullptr);
  sys::fail("cannot make a directory in {}: {}; set TMPDIR to one that this user may write", parent,
            std::strerror(cause));
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  ::sigprocmask(SIG_SETMASK, &callers_mask_, nullptr);
}

std::string Scratch::write(const std::string& name, std::string_view text) const {
  std::filesystem::create_directories(sys::parent_of(path(name)));
  sys::replace_file(path(name), text);
  return path(name);
}

bool Scratch::is_interrupted() {
  sigset_t pending{};
  ::sigpending(&pending);
  return std::ranges::any_of(kEndingSignals,
                             [&](int signal) { return ::sigismember(&pending, signal) == 1; });
}

Output Scratch::capture(const std::function<bool()>& work) const {
  return capture_with_signals_held([&] {
    ::sigprocmask(SIG_SETMASK, &callers_mask_, nullptr);
    return work();
  });
}

Output Scratch::capture_with_signals_held(const std::function<bool()>& work) const {
  const std::string text = write("stdout", "");
  const std::string errors = write("stderr", "");
  try {
    sys::run_in_child("run a check", kChildPatience, [&] {
      static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
      redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
      redirect(STDOUT_FILENO, text, O_WRONLY);
      redirect(STDERR_FILENO, errors, O_WRONLY);
      std::string failure;
      try {
        if (work()) return;
        failure = sys::trim(sys::read_file(errors).value_or(""));
        // The parent reads only 4 KiB, and a program gives its reason last.
        failure.erase(0, sys::minus(failure.size(), 4000));
      } catch (const sys::Error& error) {
        failure = error.what();
      }
      throw sys::Refusal{failure};  // Which reaches the parent word for word.
    });
  } catch (const sys::Error& error) {
    return {.text = sys::read_file(text).value_or(""), .errors = error.what()};
  }
  return {.succeeded = true, .text = sys::read_file(text).value_or("")};
}

Output Scratch::run(const std::vector<std::string>& words, const std::function<void()>& prepare) const {
  return capture([&] {
    // Ctrl-C must not keep this process from cleaning up after the program.
    for (const int signal : kEndingSignals) static_cast<void>(std::signal(signal, [](int) {}));
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (prepare) prepare();
    const auto status = await_status(start_program(words));
    kill_descendants();
    return has_succeeded(words.front(), status);
  });
}

Output Scratch::run_to_end(const std::vector<std::string>& words) const {
  return capture_with_signals_held([&] {
    // The caller's directory may be closed to the user for whom root asks, and podman needs one.
    if (::chdir("/") != 0) sys::fail_errno("change to /");
    posix_spawnattr_t attributes{};
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    ::posix_spawnattr_setsigmask(&attributes, &callers_mask_);
    return has_succeeded(words.front(), await_status(start_program(words, &attributes)));
  });
}

}  // namespace jobhook::doctor
