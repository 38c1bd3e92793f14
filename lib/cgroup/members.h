#pragma once

#include "lib/cgroup/group.h"

// The processes of a cgroup and of all beneath it.
namespace jobhook::cgroup {

// Sorted. Processes outside this pid namespace are left out.
std::vector<pid_t> members(const Group& group);
bool is_empty(const Group& group);

// Moves a process, with its threads, in each of the group's hierarchies. One that has exited is no error.
void move_into(const Group& group, pid_t pid);

// Has the kernel kill every member, forks in flight included. Returns false where it has no way to.
bool kill_members(const Group& group);

// Stops forks from outrunning a listing of the members, or signals sent one by one.
void freeze(const Group& group);
// On v1 a frozen process outlives SIGKILL, and a workload can freeze cgroups of its own.
void thaw(const Group& group);

}  // namespace jobhook::cgroup
