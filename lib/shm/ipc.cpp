#include "lib/shm/ipc.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"

namespace jobhook::shm {

void make_ipc_namespace(const std::string& file, std::optional<uint64_t> largest_segment) {
  sys::run_in_child("make the job's IPC namespace", 30s, [&] {
    if (::unshare(CLONE_NEWIPC) != 0) {
      if (errno != EPERM) sys::fail_errno("unshare");
      sys::refuse(
          "job.ipc and sysv segments need a namespace that a plain user can't make; have rootless podman's "
          "first container ask for them, or run as root");
    }
    // Where this is refused, a segment that is too large is an OOM kill rather than an error.
    if (largest_segment)
      sys::try_write_kernel_file("/proc/sys/kernel/shmmax", std::to_string(*largest_segment));
    const sys::Fd target{::open(file.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
    if (!target || ::mount("/proc/self/ns/ipc", file.c_str(), nullptr, MS_BIND, nullptr) != 0)
      sys::fail_errno("mount it on {}", file);
  });
}

void enter_ipc_namespace(const std::string& file) {
  const sys::Fd fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd || ::setns(fd.get(), CLONE_NEWIPC) != 0) sys::fail_errno("enter the job's IPC namespace");
}

}  // namespace jobhook::shm
