#pragma once

#include "lib/cgroup/cgroup.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/model/task.h"
#include "lib/sys/fd.h"

namespace jobhook::job {

// The runtime's cgroup of a container that was moved out of it. `exec` still starts its process there, and
// `update` writes the limit there, so both are brought over to the task's level.
class LeftCgroup {
 public:
  LeftCgroup(const Task& task, const TaskCgroups& cgroups);

  [[nodiscard]] int fd() const { return changes_.get(); }
  void copy_limits();
  // With the processes. Returns when it is next due.
  sys::Instant bring_over();

 private:
  Task task_;
  cgroup::Cgroup origin_;
  cgroup::Cgroup level_;
  Limits copied_;
  sys::Fd changes_;
};

}  // namespace jobhook::job
