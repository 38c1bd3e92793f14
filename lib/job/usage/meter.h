#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/cgroup/counters.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/idle.h"
#include "lib/job/usage/process_log.h"
#include "lib/job/usage/reaped_usage.h"

namespace jobhook::job {

// Turns samples of one task into its usage, and into its use over time.
class Meter {
 public:
  Meter(const Task& task, ProcessSet& processes, Progress& progress, ProcessLog& log);

  // Returns the processes, if this sample looked at them.
  std::optional<std::vector<process::Stat>> sample(const Run& run, bool is_last);
  void note_exit(const process::Stat& zombie, const std::optional<process::Io>& io) {
    totals_.note_exit(zombie.pid, zombie.start_time, {zombie.user_ticks, zombie.system_ticks, io});
  }
  // For a container's init, which another process reaps.
  void note_exit_of_init();
  // The most that one of the task's processes ever used, where its parent was told.
  void note_peak(uint64_t resident);
  void read_totals();
  // These counters go with the runtime's cgroup, so they are read as soon as the task has ended.
  void read_refusals();
  // Whether it may have run since the last sample but one. If not, its processes have not changed.
  [[nodiscard]] bool has_run_lately() const;
  // As of the last sample.
  [[nodiscard]] const IdleClock& idle() const { return idle_; }

 private:
  void sample_processes(const std::vector<process::Stat>& processes);
  Memory measure(const std::vector<process::Stat>& processes, const Run& run);
  void add_point(uint64_t used, bool is_last);

  Progress& progress_;
  ProcessSet& processes_;
  ProcessLog& log_;
  cgroup::Cgroup cgroup_;
  cgroup::Cgroup leaf_;
  bool is_in_tree_;
  std::optional<process::Identity> init_;
  std::optional<ReapedUsage> reaped_;
  ProcessTotals totals_;
  bool cgroup_has_cpu_ = false;
  std::optional<cgroup::CpuTime> last_cpu_;
  bool has_run_ = true;  // Between the last two samples.
  Memory memory_;
  bool needs_scan_ = true;

  sys::Instant started_;
  sys::Instant last_sample_;
  IdleClock idle_{sys::now()};
  sys::Instant next_scan_;
  uint64_t last_resident_ = 0;
  // Proportional memory is costly, so the last measure stands while the resident total stays the same.
  Memory resident_;
  Memory proportional_;
  sys::Instant next_measure_;

  sys::Instant stretch_began_;
  sys::Instant next_point_;
  uint64_t most_since_point_ = 0;
  uint64_t last_peak_;
};

}  // namespace jobhook::job
