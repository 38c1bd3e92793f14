#include "lib/doctor/scratch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>

#include "lib/process/process.h"
#include "lib/process/tree.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::doctor {
namespace {

constexpr std::array kEndingSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
constexpr sys::Duration kProgramPatience = 60s;
constexpr sys::Duration kChildPatience = 2 * kProgramPatience;

void redirect(int stream, const std::string& path, int flags) {
  const sys::Fd file{::open(path.c_str(), flags | O_CLOEXEC, 0600)};
  if (!file || ::dup2(file.get(), stream) < 0) sys::fail_errno("open {}", path);
}

pid_t start_program(std::vector<std::string> words) {
  const std::vector<char*> pointers = sys::argv_of(words);
  pid_t pid = 0;
  errno = ::posix_spawn(&pid, pointers.front(), nullptr, nullptr, pointers.data(), environ);
  if (errno != 0) sys::fail_errno("run {}", words.front());
  return pid;
}

// Rootless podman leaves a process to keep its namespaces.
void kill_descendants() {
  sys::wait_until(sys::now() + 5s, [] {
    for (const process::Stat& stat : process::descendants(::getpid())) {
      if (const auto process = process::Process::open(stat)) process->signal(SIGKILL);
    }
    return ::waitpid(-1, nullptr, WNOHANG) < 0;
  });
}

}  // namespace

Scratch::Scratch() {
  const char* given = std::getenv("TMPDIR");
  const std::string parent = given != nullptr && *given == '/' ? given : "/tmp";
  path_ = parent + "/jobhook-doctor.XXXXXX";
  sigset_t held{};
  for (const int signal : kEndingSignals) ::sigaddset(&held, signal);
  ::sigprocmask(SIG_BLOCK, &held, &callers_mask_);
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

Output Scratch::capture(const std::function<bool()>& work) const {
  const std::string text = write("stdout", "");
  const std::string errors = write("stderr", "");
  try {
    sys::run_in_child("run a check", kChildPatience, [&] {
      ::sigprocmask(SIG_SETMASK, &callers_mask_, nullptr);
      static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
      redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
      redirect(STDOUT_FILENO, text, O_WRONLY);
      redirect(STDERR_FILENO, errors, O_WRONLY);
      std::string failure;
      try {
        if (work()) return;
        failure = sys::trim(sys::read_file(errors).value_or(""));
      } catch (const sys::Error& error) {
        failure = error.what();
      }
      throw sys::Refusal{failure};  // Which reaches the parent word for word.
    });
  } catch (const sys::Error& error) {
    return {.errors = error.what()};
  }
  return {.succeeded = true, .text = sys::read_file(text).value_or("")};
}

Output Scratch::run(const std::vector<std::string>& words, const std::function<void()>& prepare) const {
  return capture([&] {
    // Ctrl-C must not keep this process from cleaning up after the program.
    for (const int signal : kEndingSignals) static_cast<void>(std::signal(signal, [](int) {}));
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (prepare) prepare();
    const pid_t pid = start_program(words);
    int status = 0;
    const bool has_ended =
        sys::wait_until(sys::now() + kProgramPatience, [&] { return ::waitpid(pid, &status, WNOHANG) != 0; });
    kill_descendants();
    if (!has_ended)
      sys::fail("{} gave no answer within {:.0f} s", words.front(), sys::seconds(kProgramPatience));
    return status == 0;
  });
}

}  // namespace jobhook::doctor
