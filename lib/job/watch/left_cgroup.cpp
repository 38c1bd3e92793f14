#include "lib/job/watch/left_cgroup.h"

#include <sys/inotify.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "lib/cgroup/limits.h"
#include "lib/cgroup/members.h"
#include "lib/job/usage/pace.h"
#include "lib/process/namespace.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

LeftCgroup::LeftCgroup(const Task& task, const TaskCgroups& cgroups)
    : task_{task}, origin_{cgroups.origin}, level_{cgroup::Path::at(task.level).only({"memory"})} {}

sys::Instant LeftCgroup::bring_over() {
  const sys::Duration age = sys::now() - task_.since;
  // Closing an inotify descriptor takes longer than all else that jobhook does for a short task.
  if (!changes_ && age > 200ms) {
    // A user has only so many of these, so some tasks of a large job go on polling.
    changes_ = sys::Fd{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    if (changes_) ::inotify_add_watch(changes_.get(), origin_.path().directory()->c_str(), IN_MODIFY);
  }
  sys::drain(changes_.get());
  const auto pid_namespace = [](pid_t pid) {
    return process::namespace_inode(process::proc_path(pid, "ns/pid"));
  };
  for (const pid_t pid : cgroup::members(origin_)) {
    if (task_.placement().origin.is_owned || pid_namespace(pid) == pid_namespace(task_.workload()->init.pid))
      cgroup::move_into(level_, pid);
  }
  copy_limits();
  // A write through another mount of the hierarchy is not announced.
  return changes_ ? next_wake_up() : due_in(std::max<sys::Duration>(age / 20, 10ms));
}

void LeftCgroup::copy_limits() {
  const Limits limits = cgroup::read_limits(origin_).memory_part();
  if (!limits.memory) return;
  try {
    if (limits != copied_) cgroup::write_limits(level_, limits);
    copied_ = limits;
  } catch (const sys::Error& error) {
    if (error.code() != EBUSY) throw;  // More is in use than that, so it must wait.
  }
}

}  // namespace jobhook::job
