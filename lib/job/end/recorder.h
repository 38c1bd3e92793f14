#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lib/job/oom/source.h"
#include "lib/job/usage/meter.h"
#include "lib/process/priority.h"

namespace jobhook::job {

// Keeps the record of one task, or of the extern step, from where the last recorder left off until no process
// is left. A watcher has one for as long as its task runs; after a crash, whoever tears the task down makes
// one.
class Recorder {
 public:
  // `has_gap`: the task has run for a time with nobody watching.
  Recorder(Run& run, Task task, bool has_gap);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  // Notes OOM kills, and takes a sample if one is due. Returns when it must be called again, at the latest.
  sys::Instant tick();
  // Leaves all that it knows for the next recorder.
  void hand_over();
  void save();
  // What its processes are doing now, with those that a signal `since` may have ended.
  [[nodiscard]] record::BeforeStop look_before_stop(std::optional<sys::Instant> since = {}) const;

  [[nodiscard]] const Task& task() const { return task_; }
  [[nodiscard]] ProcessSet& processes() const { return *processes_; }
  [[nodiscard]] OomSource& oom_source() const { return *oom_source_; }
  [[nodiscard]] Mirror& mirror() { return progress_.mirror; }
  [[nodiscard]] Meter& meter() { return meter_; }

  // Lists what is left as leftovers, unless jobhook is stopping the task, kills it, and records the end.
  // `add_exit` is called once init is dead.
  void conclude(const std::optional<record::StopReason>& stopped_by,
                const std::function<void(record::TaskEnd&)>& add_exit);

 private:
  void note_oom_kills(bool is_last = false);
  [[nodiscard]] process::RealTimePriority priority_for_look() const;
  void sample(bool is_last);
  void look_at_processes();
  [[nodiscard]] std::optional<uint64_t> memory_limit() const;
  void note_processes(const std::vector<process::Stat>& listed, sys::Duration began);
  std::vector<Json> take_lines();
  [[nodiscard]] bool saw_all_oom_kills(const record::TaskEnd& end) const;

  Run& run_;
  Task task_;
  bool has_gap_;
  Progress progress_;
  std::unique_ptr<ProcessSet> processes_;
  ProcessLog log_;
  std::unique_ptr<OomSource> oom_source_;
  Meter meter_;
  bool had_few_processes_ = true;
  sys::Instant next_sample_;
  sys::Instant next_look_;
  sys::Instant last_save_;
  sys::Instant next_save_;
};

}  // namespace jobhook::job
