#pragma once

#include <memory>
#include <optional>
#include <vector>
#include "lib/cgroup/kernel_log.h"
#include "lib/cgroup/memory_use.h"
#include "lib/cgroup/oom_monitor.h"
#include "lib/job/model/attribution.h"
#include "lib/job/usage/process_table.h"

namespace jobhook::job {

// Reads what the kernel says of OOM kills in one task: its counter, its events, its log, and the processes.
class OomWitnesses {
 public:
  // Null for a task that has no cgroup to learn of them from.
  static std::unique_ptr<OomWitnesses> of(const Run& run, const Task& task, const TaskCgroups& cgroups,
                                          uint64_t recorded);
  OomWitnesses(const Task& task, OomState state, const cgroup::Cgroup& victims, std::vector<OomLevel> levels);

  void add_to(sys::PollSet& set) const { monitor_.add_to(set); }
  std::vector<record::OomKill> new_kills(const Run& run, ProcessSet& processes, ProcessTable& table,
                                         const Progress& progress, bool is_last);
  // While an event has yet to show its kill, `new_kills` must be called again soon.
  [[nodiscard]] const OomState& state() const { return state_; }
  // As of the last call of `new_kills`.
  [[nodiscard]] OomEvidence evidence() const;

  void reread_limits();
  // The tightest at which the kernel would kill one of the task's processes,
  [[nodiscard]] std::optional<uint64_t> limit() const;
  // and the least that any has left. Beyond `ample` it is not exact.
  [[nodiscard]] std::optional<uint64_t> room(uint64_t ample) const;

 private:
  OomReading observe(ProcessSet& processes, ProcessTable& table, bool is_last);
  uint64_t count_kills();
  void note_memory(OomReading& seen, std::optional<size_t> level);
  record::OomKill describe(const Run& run, const Attribution& found, const Progress& progress);
  std::vector<cgroup::Cgroup> open_levels();
  [[nodiscard]] cgroup::Cgroup tightest_outside() const;
  void reread_limit(size_t level);

  std::string step_;
  std::optional<int> number_;
  std::optional<uint64_t> tasks_limit_;
  OomState state_;
  std::vector<OomLevel> levels_;
  std::vector<cgroup::Cgroup> cgroups_;
  cgroup::Cgroup victims_;
  cgroup::Cgroup shared_limit_;  // For a task with no cgroup of its own: the one that limits it.
  cgroup::OomMonitor monitor_;
  std::optional<cgroup::KernelLog> log_;
  bool has_lost_counter_ = false;
  bool had_ended_by_event_ = false;
  std::optional<cgroup::MemoryUse> at_event_;
};

}  // namespace jobhook::job
