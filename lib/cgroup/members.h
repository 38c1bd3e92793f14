#pragma once

#include <vector>

#include "lib/cgroup/cgroup.h"

// The processes of a cgroup and of all beneath it.
namespace jobhook::cgroup {

// Sorted. Processes outside this pid namespace are left out.
std::vector<pid_t> members(const Cgroup& cgroup);
// On a hybrid host, those that left in the v1 hierarchies alone, as podman 5's conmon does. They are no
// members, but `kill_members` reaches them.
std::vector<pid_t> unified_only(const Cgroup& cgroup);
bool is_empty(const Cgroup& cgroup);

// Moves a process, with its threads, in each of the cgroup's hierarchies. One that has exited is no error.
void move_into(const Cgroup& cgroup, pid_t pid);

// Has the kernel kill every member, forks in flight included. Returns false where it has no way to.
bool kill_members(const Cgroup& cgroup);

// Stops forks from outrunning a listing of the members, or signals sent one by one.
void freeze(const Cgroup& cgroup);
// On v1 a frozen process outlives SIGKILL, and a workload can freeze cgroups of its own.
void thaw(const Cgroup& cgroup);

}  // namespace jobhook::cgroup
