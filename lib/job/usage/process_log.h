#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/job/model/run.h"
#include "lib/job/model/task.h"
#include "lib/process/meter.h"

namespace jobhook::job {

// Remembers a task's largest and busiest processes. A command line goes with its process's memory, so it also
// has those of the newest, any of which may be the next victim of an OOM kill.
class ProcessLog {
 public:
  // `earlier` is what the last watcher has noted.
  ProcessLog(const RunState& run, const Task& task, const std::vector<record::Process>& earlier);

  // Takes one look's processes. `is_out_of_memory`: the kernel has just said that memory ran out.
  void update(const std::vector<process::Stat>& listed, bool is_out_of_memory);
  // The task has not run since the last look, so whoever was there then still is.
  void note_no_change();
  // The kernel's peak for a process misses no spike between two looks.
  void note_peak(const process::Stat& stat, const process::Resident& resident);

  // The size of the largest that had grown by the last look, or 0.
  [[nodiscard]] uint64_t largest_growing() const { return largest_growing_; }
  // The largest first.
  [[nodiscard]] std::vector<record::Process> notable() const;
  // Adds what is known of the victim that the kill names, and of the task's other processes at the time.
  void add_to(record::OomKill& kill) const;
  // The first `most` in the order of their tree, with what each waits on. Those that have gone `since` are
  // among them as they were last seen.
  [[nodiscard]] std::vector<record::StoppedProcess> tree_of(std::vector<process::Stat> listed,
                                                            std::optional<sys::Instant> since,
                                                            size_t most) const;

 private:
  struct Entry : record::Process {
    process::Stat stat;                     // As last seen. Empty for one of the last watcher's.
    std::optional<sys::Instant> missed_at;  // The first look that did not find it.
    sys::Instant stat_time;
    char earlier_state = 'R';
    pid_t first_parent = 0;  // `stat` names a reaper once this one has died.
    std::string jvm_counters;
    uint64_t mapped_files = 0;
    uint64_t described_size = 0;
    uint64_t last_look = 0;
    sys::WallTime last_seen;
    bool was_out_of_memory = false;
    std::optional<std::vector<std::string>> last_argv;  // `argv` is the one that it had near its peak.
  };

  Entry* find(const process::Stat& stat);
  Entry* add(const process::Stat& stat);
  void describe(Entry& entry, const process::Stat& stat) const;
  void follow(Entry& entry, const process::Stat& stat);
  static void note_heap(Entry& entry, const process::Stat& stat);
  void forget_the_rest();
  static record::Process recorded(const Entry& entry);

  config::CommandDetail detail_;
  pid_t init_;
  std::vector<Entry> entries_;
  uint64_t looks_ = 0;
  sys::WallTime last_seen_;
  uint64_t largest_growing_ = 0;
};

}  // namespace jobhook::job
