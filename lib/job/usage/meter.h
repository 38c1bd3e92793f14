#pragma once

#include <map>
#include <optional>
#include <vector>
#include "lib/cgroup/counters.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/account.h"
#include "lib/job/model/idle.h"
#include "lib/job/usage/process_table.h"
#include "lib/job/usage/process_totals.h"
#include "lib/job/usage/reaped_usage.h"

namespace jobhook::job {

// Turns samples of one task into its usage, and into its use over time.
class Meter {
 public:
  Meter(const Task& task, const TaskCgroups& cgroups, Progress& progress, ProcessTable& table);

  // Reads the task's cgroup, and adds a point. With no cgroup, it goes by the last `read_processes`.
  void sample(bool is_last);
  // Adds what only the processes know, once the table has scanned them.
  void read_processes(const Run& run, const Task& task, ProcessSet& processes);
  // Whether its processes may have changed since the last call.
  bool has_run();

  // Init passes from the runtime to the engine's monitor while it is young.
  void note_reaper() {
    if (reaped_) reaped_->update();
  }
  void note_exit(const process::Stat& zombie, const std::optional<process::Io>& io) {
    totals_.note_exit(zombie.pid, zombie.start_time, {zombie.user_ticks, zombie.system_ticks, io});
  }
  // For a container's init, which another process reaps.
  void note_exit_of_init(const process::Identity& init);
  // The most that one of the task's processes ever used, where its parent was told.
  void note_peak(uint64_t resident);
  // The same for the CPU time of all that were waited for.
  void note_cpu(const record::CpuUsage& cpu) {
    if (cpu.seconds() > progress_.usage.cpu.seconds() && !cgroup_has_cpu_)
      record::raise(progress_.usage, {.cpu = cpu});
  }
  void read_totals();
  // These counters go with the runtime's cgroup, so they are read as soon as the task has ended.
  void read_refusals();

  // As of the last sample.
  [[nodiscard]] const IdleClock& idle() const { return idle_; }

 private:
  void measure(const Run& run, const Task& task, ProcessSet& processes,
               const std::vector<process::Stat>& listed);
  void integrate(uint64_t resident, sys::Instant at);
  void add_point(uint64_t used, bool is_last);

  Progress& progress_;
  ProcessTable& table_;
  cgroup::Cgroup cgroup_;
  cgroup::Cgroup leaf_;
  bool is_in_tree_;
  std::optional<ReapedUsage> reaped_;
  ProcessTotals totals_;
  bool cgroup_has_cpu_ = false;
  std::optional<cgroup::CpuTime> sampled_cpu_;
  std::optional<cgroup::CpuTime> scanned_cpu_;
  double noted_cpu_seconds_;
  Memory memory_;
  std::map<pid_t, uint64_t> freed_;  // By each member of the cgroup.
  sys::Instant started_;
  sys::Instant last_sample_;
  sys::Instant memory_read_at_;  // With no cgroup, a whole gap may lie between this and the next sample.
  sys::Instant integrated_to_;
  IdleClock idle_{sys::now()};
  uint64_t last_resident_ = 0;
  // Proportional memory is costly, so the last measure stands while the resident total stays the same.
  uint64_t resident_at_measure_ = 0;
  sys::Instant measure_expires_;

  sys::Instant stretch_began_;
  sys::Instant next_point_;
  uint64_t most_since_point_ = 0;
  uint64_t last_peak_;
};

}  // namespace jobhook::job
