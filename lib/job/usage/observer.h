#pragma once

#include <map>
#include <optional>
#include <vector>
#include "lib/cgroup/memory_use.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/account.h"
#include "lib/job/store/run.h"
#include "lib/shm/dir.h"

namespace jobhook::job {

// Takes the snapshot of some tasks' memory that `account` adds up.
class MemoryObserver {
 public:
  explicit MemoryObserver(Precision precision) : seen_{.precision = precision} {}

  // `listed` spares it a listing of a task that has no cgroup.
  void add(const Run& run, const Task& task, ProcessSet& processes,
           std::optional<std::vector<process::Stat>> listed = {});
  void add_shm_dir(const Run& run);
  // With all its tasks.
  void add(const Run& run);
  Snapshot finish() &&;

 private:
  void read_shares();

  Snapshot seen_;
  std::map<size_t, cgroup::Cgroup> counters_;  // By the task's place.
};

// What a run uses now.
RunAccount measure(const Run& run);

// What became of a cgroup's `maybe_freed`. Asking its members takes some 13 ms for each GiB that they have.
struct Freed {
  std::map<pid_t, uint64_t> by_process;
  uint64_t reused = 0;
};
Freed read_freed(const cgroup::Cgroup& cgroup, const cgroup::MemoryUse& use);

Memory memory_of(const cgroup::MemoryUse& use);
// Nothing if the cgroup is gone.
std::optional<Memory> read_counters(const cgroup::Cgroup& cgroup, Precision precision);
std::optional<shm::DirUse> measure_shm_dir(const Run& run);

}  // namespace jobhook::job
