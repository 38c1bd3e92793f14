#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>
#include "lib/job/model/read_gate.h"
#include "lib/job/oom/witnesses.h"
#include "lib/job/usage/meter.h"
#include "lib/job/usage/process_table.h"
#include "lib/job/usage/shm_files.h"

namespace jobhook::job {

// Keeps the record of one task, or of the extern step, from where the last recorder left off until no process
// is left. A watcher has one for as long as its task runs; after a crash, whoever tears the task down makes
// one.
class TaskRecorder {
 public:
  // `has_gap`: the task has run for a time with nobody watching.
  TaskRecorder(Run& run, Task task, bool has_gap);
  TaskRecorder(const TaskRecorder&) = delete;
  TaskRecorder& operator=(const TaskRecorder&) = delete;

  // Its duties. Each returns when it is next due.
  sys::Instant note_oom_kills(bool is_last = false);
  sys::Instant sample();
  sys::Instant scan();
  // These make the first of them due.
  void add_to(sys::PollSet& set) const;
  [[nodiscard]] sys::Instant first_sample() const;

  // Takes up a change in the limits, or in which processes are the task's.
  void refresh(const Task& task);
  // Leaves all that it knows for the next recorder.
  void hand_over();
  void save();
  // What its processes are doing now, with those that a signal `since` may have ended.
  [[nodiscard]] record::BeforeStop describe_activity(std::optional<sys::Instant> since = {});

  [[nodiscard]] const Task& task() const { return task_; }
  [[nodiscard]] const TaskCgroups& cgroups() const { return cgroups_; }
  [[nodiscard]] ProcessSet& processes() const { return *processes_; }
  [[nodiscard]] Mirror& mirror() { return progress_.mirror; }
  [[nodiscard]] uint64_t oom_kills() const { return progress_.oom_kills; }
  [[nodiscard]] Meter& meter() { return meter_; }

  // Lists what is left as leftovers, unless jobhook is stopping the task, kills it, and records the end.
  // `add_exit` is called once init is dead.
  void conclude(bool init_is_dead, const std::optional<record::StopReason>& stopped_by,
                const std::function<void(record::TaskEnd&)>& add_exit);

 private:
  void note_shm_users();
  void read_processes();
  void take_last_sample();
  void checkpoint();
  std::vector<Json> take_lines();
  [[nodiscard]] bool saw_all_oom_kills(const record::TaskEnd& end) const;

  Run& run_;
  Task task_;
  bool has_gap_;
  Progress progress_;
  TaskCgroups cgroups_;
  std::unique_ptr<ProcessSet> processes_;
  ProcessTable table_;
  std::unique_ptr<OomWitnesses> witnesses_;
  Meter meter_;
  std::optional<ShmFiles> shm_files_;
  ReadGate gate_;
  bool knows_limits_ = false;
  bool is_scan_owed_ = true;  // It has run since the last scan,
  bool is_read_owed_ = true;  // and since its processes were last read in full.
  sys::Instant read_at_;
  sys::Duration read_cost_{};
  sys::Instant saved_at_;
  std::optional<uint64_t> saved_peak_;
};

}  // namespace jobhook::job
