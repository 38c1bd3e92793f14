#pragma once

#include "lib/job/state/state.h"
#include "lib/job/state/state_dir.h"

namespace jobhook::job {

inline constexpr const char* kHoldId = "hold";
inline constexpr const char* kExternId = "extern";
inline constexpr const char* kLeaderPost = "leader";
inline constexpr const char* kEndPost = "end";

// One run's directory in the live state. Whoever changes a run, step or task must hold its lock; progress
// belongs to the holder of a post.
class Run {
 public:
  // Each gives nothing if there is no such run, or no longer.
  static std::optional<Run> open(const StateDir::Handle& home, const std::string& name);
  static std::optional<Run> current(const StateDir::Handle& home, const std::string& job);
  // The caller holds the job's lock.
  static Run create(const StateDir::Handle& home, RunState state);

  // The label of the job whose run has this name.
  static std::string label_in(const std::string& name) { return name.substr(0, name.rfind('.')); }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const StateDir::Handle& home() const { return home_; }
  [[nodiscard]] const sys::Dir& dir() const { return dir_; }
  [[nodiscard]] bool exists() const { return dir_.has("run"); }
  [[nodiscard]] bool is_from_earlier_boot() const { return state.boot_id != sys::boot_id(); }

  // Also reads `state` afresh.
  [[nodiscard]] sys::Lock lock();
  void reload();
  void save() const;
  void remove() const;

  [[nodiscard]] std::optional<StepState> step(const std::string& name) const;
  [[nodiscard]] std::vector<StepState> steps() const;
  void save(const StepState& step) const;
  void remove(const StepState& step) const;

  // The extern step is read and saved like a task, but is not among these: it keeps no job alive.
  [[nodiscard]] std::vector<std::string> task_ids() const { return tasks_.names(); }
  [[nodiscard]] std::vector<TaskState> tasks() const;
  // Those that have processes, the oldest first: no hold and no reservation, but the extern step.
  [[nodiscard]] std::vector<TaskState> started_tasks() const;
  [[nodiscard]] std::optional<TaskState> task(const std::string& id) const;
  void save(const TaskState& task) const;
  void remove(const TaskState& task) const;

  [[nodiscard]] std::optional<Progress> progress(const std::string& task_id) const;
  void save_progress(const std::string& task_id, const Progress& progress) const;
  [[nodiscard]] JobProgress job_progress() const;
  void save(const JobProgress& progress) const;

  // A job goes on without its record, so a failure is only logged and remembered.
  void record(const std::vector<Json>& lines) const;
  [[nodiscard]] bool is_record_complete() const { return !dir_.has("incomplete"); }

  RunState state;

 private:
  Run(StateDir::Handle home, std::string name, sys::Dir dir, sys::Dir tasks);

  StateDir::Handle home_;
  std::string name_;
  sys::Dir dir_;
  sys::Dir tasks_;
};

// Whether the task keeps its run open to others.
bool is_live(const Run& run, const TaskState& task);

inline std::string area_path(const Run& run) { return run.dir().path("shm"); }
inline std::string ipc_path(const Run& run) { return run.dir().path("ipc"); }

std::string task_id(const std::string& step, int number);
bool is_in_step(const std::string& task_id, const std::string& step);
// Whoever watches a task, or tears it down, holds this post in the run's directory.
inline std::string post_of(const std::string& task_id) { return "post." + task_id; }
// Exists while a hook waits for the watcher to take up the task's new marks.
inline std::string handover_of(const std::string& task_id) { return "handover." + task_id; }

// What the index knows a task by: its container's id, or the `jobhook run` that started it.
std::string container_key(std::string_view id);
std::string command_key(pid_t pid, uint64_t start_time);
std::string gid_key(gid_t gid);

}  // namespace jobhook::job
