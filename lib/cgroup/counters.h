#pragma once

#include "lib/cgroup/group.h"

// Figures for a cgroup and all beneath it. Each is empty where this kernel does not keep it.
namespace jobhook::cgroup {

std::optional<uint64_t> read_peak(const Group& group);

// How often the group's own limits were reached.
struct LimitHits {
  uint64_t either = 0;
  uint64_t swap = 0;
};
std::optional<LimitHits> read_limit_hits(const Group& group);

// The OOM kills in a group, on v2 with those beneath it, or for no group on the whole machine.
std::optional<uint64_t> read_oom_kills(const Group& group);

struct CpuTime {
  double user_seconds = 0;
  double system_seconds = 0;
};
std::optional<CpuTime> read_cpu(const Group& group);

// A hybrid host's v2 hierarchy may have the cgroup but never its processes.
bool measures_stalls(const Group& group);
// The time for which some process waited for "cpu", "memory" or "io".
std::optional<double> read_stall_seconds(const Group& group, std::string_view resource);

}  // namespace jobhook::cgroup
