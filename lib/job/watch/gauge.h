#pragma once

#include "lib/cgroup/counters.h"
#include "lib/cgroup/memory_use.h"
#include "lib/job/state/run.h"
#include "lib/job/watch/members.h"
#include "lib/process/meter.h"
#include "lib/shm/area.h"

// How much memory a task holds at one moment.
namespace jobhook::job {

struct Holding {
  uint64_t held = 0;  // Without cache.
  uint64_t cache = 0;
  uint64_t swap = 0;
  uint64_t shared = 0;  // The part of `held` that may also be in the job's /dev/shm.

  Holding& operator+=(const Holding& other);
};

Holding holding_of(const cgroup::MemoryUse& use);

// An upper bound that costs little: each sharer of a page is charged all of it.
Holding resident_holding(const std::vector<process::Stat>& processes);
// Shared pages count once, and those of the job's /dev/shm not at all, since the job is charged for them.
Holding proportional_holding(const std::vector<process::Stat>& processes,
                             const std::optional<shm::AreaUse>& area);

std::optional<shm::AreaUse> measure_area(const Run& run);

// Brings the figures that a cgroup keeps, for any level, up to date. Nothing if it is gone.
std::optional<cgroup::MemoryUse> sample_group(const cgroup::Group& group, Progress& progress);
// The counters that lose nothing by being read only when they are to be recorded.
void read_totals(const cgroup::Group& group, record::Usage& usage);

}  // namespace jobhook::job
