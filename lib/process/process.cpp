#include "lib/process/process.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <optional>
#include <utility>

#include "lib/process/namespace.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/poll.h"
#include "lib/sys/user.h"

namespace jobhook::process {
namespace {

// PIDFD_GET_INFO from Linux 6.15, which older headers lack.
struct PidfdInfo {
  uint64_t mask;
  uint64_t cgroup_id;
  std::array<uint32_t, 11> ids;
  int32_t wait_status;
};
constexpr long kProcessMrelease = 448;  // From Linux 5.15.
constexpr uint64_t kPidfdInfoExit = 1U << 3;
constexpr unsigned long kPidfdGetInfo = _IOWR(0xFF, 11, PidfdInfo);

uint64_t own_pid_namespace() {
  static const uint64_t inode = namespace_inode("/proc/self/ns/pid").value_or(0);
  return inode;
}

}  // namespace

bool Identity::is_local() const { return boot_id == sys::boot_id() && pid_namespace == own_pid_namespace(); }

std::optional<Pidfd> Pidfd::open(pid_t pid) {
  sys::Fd fd = open_pidfd(pid);
  // A thread's id gives EINVAL or ENOENT, depending on the kernel.
  if (!fd && (errno == ESRCH || errno == EINVAL || errno == ENOENT)) return std::nullopt;
  if (!fd && errno == ENOSYS) sys::fail("this kernel has no pidfds; jobhook needs Linux 5.3 or later");
  if (!fd) sys::fail_errno("open process {}", pid);
  // If the pid has passed to another since the open, the pidfd is dead and signals nobody.
  auto stat = read_stat(pid);
  if (!stat) return std::nullopt;
  return Pidfd{std::move(fd), std::move(*stat)};
}

std::optional<Pidfd> Pidfd::open(const Stat& seen) {
  auto process = open(seen.pid);
  if (process && process->stat_.start_time != seen.start_time) process.reset();
  return process;
}

std::optional<Pidfd> Pidfd::open(const Identity& identity) {
  auto process = identity.is_local() ? open(identity.pid) : std::nullopt;
  if (process && process->identity() != identity) process.reset();
  return process;
}

Identity Pidfd::identity() const {
  struct stat status {};
  if (::fstat(fd_.get(), &status) != 0) sys::fail_errno("read the pidfd of process {}", stat_.pid);
  return {.pid = stat_.pid,
          .start_time = stat_.start_time,
          .boot_id = sys::boot_id(),
          .pid_namespace = own_pid_namespace(),
          .pidfd_inode = status.st_ino};
}

bool Pidfd::wait_for_exit(sys::Instant deadline) const {
  return sys::poll_until(fd_.get(), POLLIN, deadline);
}

std::optional<int> Pidfd::wait_status() const {
  // Until its parent reaps it, the status is in /proc; a 0 there is real only if its `io` can be read too.
  const auto zombie = read_stat(stat_.pid);
  if (zombie && zombie->start_time == stat_.start_time && zombie->is_dead() &&
      (zombie->wait_status != 0 || !read_summary(proc_path(stat_.pid, "io")).empty())) {
    return zombie->wait_status;
  }
  return status_of_reaped(fd_);
}

std::optional<int> status_of_reaped(const sys::Fd& pidfd) {
  // While it is being reaped, the answer is ESRCH.
  std::optional<int> status;
  sys::wait_until(sys::now() + 100ms, [&] {
    PidfdInfo info{.mask = kPidfdInfoExit};
    if (::ioctl(pidfd.get(), kPidfdGetInfo, &info) != 0) return errno != ESRCH;
    if ((info.mask & kPidfdInfoExit) != 0) status = info.wait_status;
    return status.has_value();
  });
  return status;
}

bool Pidfd::signal(int number) const { return send_signal(fd_, number); }

sys::Fd open_pidfd(pid_t pid) { return sys::Fd{::syscall(SYS_pidfd_open, pid, 0)}; }

bool send_signal(const sys::Fd& pidfd, int number) {
  return ::syscall(SYS_pidfd_send_signal, pidfd.get(), number, nullptr, 0) == 0;
}

bool release_memory_if_dying(const sys::Fd& pidfd) {
  return ::syscall(kProcessMrelease, pidfd.get(), 0) == 0 || errno != EINVAL;
}

bool is_running(const Identity& identity) {
  const auto process = Pidfd::open(identity);
  return process && !process->has_exited();
}

Identity own_identity() {
  const auto self = Pidfd::open(::getpid());
  if (!self) sys::fail("cannot find jobhook itself in /proc; mount the /proc of its pid namespace");
  return self->identity();
}

void die_if_interrupted(int wait_status) {
  if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGINT) static_cast<void>(std::raise(SIGINT));
}

int exit_code(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

}  // namespace jobhook::process
