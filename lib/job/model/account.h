#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>
#include "lib/process/meter.h"
#include "lib/process/shared_memory.h"
#include "lib/process/stat.h"

namespace jobhook::job {

// The only sum of memory. Each page goes to one task, and so to one step and one run.

struct Memory {
  uint64_t used = 0;  // Without cache.
  // What of `used` is certain, however roughly it was read: no page of it counts twice, or has been given up.
  uint64_t certain = 0;
  uint64_t cache = 0;
  uint64_t swap = 0;
  uint64_t shared = 0;     // The part of `used` that may also be in the job's /dev/shm.
  uint64_t uncertain = 0;  // What may be in use on top of `used`, by processes that hide what they share.

  Memory& operator+=(const Memory& other);
};

enum class Precision {
  kRough,  // Each sharer of a page is charged all of it, which gives an upper bound at little cost.
  kExact,  // The figure is fresh, and never too high.
};

struct ProcessReading {
  process::Stat stat;
  process::Resident resident;
  std::optional<process::Pages> share;  // Only at kExact, and unless it hides its mappings.
  process::Pages mapped_meanwhile;      // By how much its resident pages changed while the others were read.
};

struct TaskReading {
  std::string run;
  std::string id;
  std::string step;
  bool is_container = false;
  std::string cgroup;              // Where its memory is charged.
  std::optional<Memory> counters;  // Set if that cgroup is its own.
  // One process can be in two tasks, a container and the command that ran it, and so can an object.
  std::vector<pid_t> members;
  std::vector<process::SharedUse> objects;
};

struct Snapshot {
  struct ShmDir {
    uint64_t device = 0;
    uint64_t bytes = 0;
  };

  Precision precision = Precision::kExact;
  std::vector<TaskReading> tasks;
  std::map<pid_t, ProcessReading> processes;  // Of the tasks that have no counters.
  std::map<std::string, ShmDir> shm_dirs;     // By run. The job is charged for those pages, so no process is.
  uint64_t most_freed = UINT64_MAX;           // What kRough may have counted of pages that were given up.
};

struct RunAccount {
  Memory total;
  std::map<std::string, Memory> steps;
  std::map<std::string, Memory> tasks;
};

// By run.
std::map<std::string, RunAccount> account(const Snapshot& seen);

}  // namespace jobhook::job
