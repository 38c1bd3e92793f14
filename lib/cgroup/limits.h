#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/cgroup/cgroup.h"
#include "lib/limits/limits.h"

namespace jobhook::cgroup {

// The limits set on the cgroup itself.
Limits read_limits(const Cgroup& cgroup);
// Only those by which programs size themselves: memory and CPUs.
Limits read_visible_limits(const Cgroup& cgroup);
std::optional<uint64_t> read_memory_limit(const Cgroup& cgroup);
// A cgroup that is being removed loses its limits' files while it still exists, and then seems to have no
// limit. Ask this after a read to tell the two apart.
bool still_has_memory_files(const Cgroup& cgroup);

// Sets the limits that `limits` has. With a memory limit and none on swap, swap is set free.
void write_limits(const Cgroup& cgroup, const Limits& limits);

// Writes only what differs, and lifts the limits that `after` lacks.
void change_limits(const Cgroup& cgroup, const Limits& before, Limits after);
// Leaves out those whose controller the cgroup lacks.
Limits supported_part(const Cgroup& cgroup, Limits limits);

// Gives `to` the memory limit and tuning of `from`.
void copy_memory_settings(const Cgroup& from, const Cgroup& to);

// Only v1 can refuse a memory limit below what is in use. Returns whether v2 could reclaim down to it.
bool reclaim_to(const Cgroup& cgroup, uint64_t memory, bool may_swap);

struct Ancestor {
  std::string path;
  Limits limits;
  bool has_cpuset = false;
  bool has_rules = false;  // See rules.h.
};
// The cgroup and all above it, in each hierarchy that can limit a process. The top has no limits.
std::vector<Ancestor> read_ancestors(const Path& path);

}  // namespace jobhook::cgroup
