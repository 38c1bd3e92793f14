#pragma once

#include "lib/cgroup/group.h"

namespace jobhook::cgroup {

// An empty member is no limit.
struct Limits {
  std::optional<uint64_t> memory;
  std::optional<uint64_t> swap;  // On top of memory.
  std::optional<uint64_t> pids;
  std::optional<double> cpus;

  bool operator==(const Limits&) const = default;
  [[nodiscard]] bool any() const { return *this != Limits{}; }
};
JOBHOOK_JSON(Limits, memory, swap, pids, cpus)

Limits tighter(const Limits& first, const Limits& second);

// The limits set on the group itself.
Limits read_limits(const Group& group);

// Sets the limits that `limits` has. With a memory limit and none on swap, swap is set free.
void write_limits(const Group& group, const Limits& limits);

// Only v1 can refuse a memory limit below what is in use. Returns whether v2 could reclaim down to it.
bool reclaim_to(const Group& group, uint64_t memory, bool may_swap);

// The limits that a process would escape by leaving `from` for a group beneath `base`.
struct Confinement {
  Limits limits;
  bool has_cpuset = false;
  // The lowest cgroup that has any of them; beneath it, nothing is escaped.
  std::optional<std::string> lowest;
};
Confinement left_behind(const Group& from, const std::string& base);

}  // namespace jobhook::cgroup
