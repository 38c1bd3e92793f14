#include "lib/sys/lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <optional>
#include <utility>

#include "lib/sys/error.h"
#include "lib/sys/poll.h"

namespace jobhook::sys {
namespace {

// flock has no timeout of its own, but a signal interrupts it.
bool lock_within(int fd, Duration patience) {
  struct sigaction interrupt {};
  struct sigaction previous {};
  interrupt.sa_handler = [](int) {};
  ::sigaction(SIGALRM, &interrupt, &previous);
  sigset_t alarm{};
  sigset_t mask{};
  ::sigaddset(&alarm, SIGALRM);
  ::sigprocmask(SIG_UNBLOCK, &alarm, &mask);
  ::alarm(static_cast<unsigned>(std::chrono::ceil<std::chrono::seconds>(patience).count()));
  const bool locked = ::flock(fd, LOCK_EX) == 0;
  ::alarm(0);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  ::sigaction(SIGALRM, &previous, nullptr);
  return locked;
}

}  // namespace

Lock::Lock(const Dir& dir, const std::string& name, Duration patience)
    : fd_{dir.open_file(name, O_RDWR | O_CREAT)} {
  if (::flock(fd_.get(), LOCK_EX | LOCK_NB) != 0 && (patience == 0s || !lock_within(fd_.get(), patience))) {
    throw Error{Problem{Problem::Kind::kBusy,
                        fmt::format("cannot lock {} within {:.0f} s", dir.path(name), seconds(patience)),
                        "look for a stopped jobhook process"}};
  }
}

void FifoLock::create(const Dir& dir, const std::string& name) {
  if (::mkfifoat(dir.fd(), name.c_str(), 0600) != 0 && errno != EEXIST)
    fail_errno("create {}", dir.path(name));
}

std::optional<FifoLock> FifoLock::try_lock(const Dir& dir, const std::string& name) {
  Fd fd = dir.open_file(name, O_RDWR);
  struct stat status {};
  // The last owner may have unlinked the FIFO between the open and the lock.
  if (!fd || ::flock(fd.get(), LOCK_EX | LOCK_NB) != 0 || ::fstat(fd.get(), &status) != 0 ||
      status.st_nlink == 0) {
    return std::nullopt;
  }
  return FifoLock{std::move(fd)};
}

bool FifoLock::is_locked(const Dir& dir, const std::string& name) {
  return bool{dir.open_file(name, O_WRONLY)};
}

bool FifoLock::notify(const Dir& dir, const std::string& name) {
  const Fd fd = dir.open_file(name, O_WRONLY);
  // The owner may leave between the open and the write.
  const auto previous = std::signal(SIGPIPE, SIG_IGN);
  const bool is_sent = fd && (::write(fd.get(), "!", 1) == 1 || errno == EAGAIN);
  static_cast<void>(std::signal(SIGPIPE, previous));
  return is_sent;
}

bool FifoLock::wait_until_free(const Dir& dir, const std::string& name, Instant deadline) {
  const Fd fd = dir.open_file(name, O_WRONLY);
  return !fd || poll_until(fd.get(), 0, deadline);  // POLLERR comes when the last reader closes.
}

}  // namespace jobhook::sys
