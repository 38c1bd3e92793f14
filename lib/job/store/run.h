#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/job/model/run.h"
#include "lib/job/model/task.h"
#include "lib/job/store/outbox.h"
#include "lib/job/store/state_dir.h"

namespace jobhook::job {

// One run's directory in the live state. Whoever changes a run, step or task must have the job's lock. A
// task's progress belongs to the owner of its watch lock, and the job's to the leader.
class Run {
 public:
  // Nothing if there is no such run, or no longer.
  static std::optional<Run> open(const StateDir::Handle& home, const std::string& name);
  // Oldest first, with those that are ending.
  static std::vector<Run> all_of(const StateDir::Handle& home, const std::string& job);
  // For a forked process that has closed what it inherited.
  static Run reopen(const sys::User& user, const std::string& name);
  // The caller has the job's lock.
  static Run create(const StateDir::Handle& home, RunState state);

  // The label of the job whose run has this name.
  static std::string label_in(const std::string& name) { return name.substr(0, name.rfind('.')); }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const StateDir::Handle& home() const { return home_; }
  [[nodiscard]] const sys::User& user() const { return home_->user(); }
  [[nodiscard]] const sys::Dir& dir() const { return dir_; }
  [[nodiscard]] std::string shm_path() const { return dir_.path("shm"); }
  [[nodiscard]] std::string ipc_path() const { return dir_.path("ipc"); }
  [[nodiscard]] bool exists() const { return dir_.has("run"); }
  [[nodiscard]] bool is_from_earlier_boot() const { return state.boot_id != sys::boot_id(); }

  // A logout deletes a plain user's live state. Each watcher then puts back what it knows, in the place that
  // there is now, and gets a new watch lock.
  [[nodiscard]] bool has_lost(const Task& task) const;
  [[nodiscard]] sys::FifoLock restore(const StepState& step, const Task& task);
  // For other processes: whether the run exists, here or where its watchers restore it.
  bool follow();

  // Takes the job's lock, and reads `state` afresh.
  [[nodiscard]] sys::Lock lock();
  // Makes a change under that lock. In a process that does not wait for it, changes keep their order until
  // `make_changes` gets it.
  using Change = std::function<void(Run&)>;
  void change(Change change);
  void change_task(const std::string& id, const std::function<void(Task&)>& edit);
  void make_changes();
  [[nodiscard]] bool has_changes() const { return !changes_.empty(); }
  // For what must go on without it. It leaves `state` as it is.
  [[nodiscard]] std::optional<sys::Lock> try_lock(sys::Duration patience) const;
  void reload();
  void save() const;
  void remove() const;

  [[nodiscard]] std::optional<StepState> step(const std::string& name) const;
  [[nodiscard]] StepState step_of(const Task& task) const { return step(task.step).value_or(StepState{}); }
  void save(const StepState& step) const;
  void remove(const StepState& step) const;

  // The extern step is read and saved like a task, but is not among these: it keeps no job alive.
  [[nodiscard]] std::vector<std::string> task_ids() const { return tasks_.names(); }
  // Its cost does not grow with the job, unless few match. Without the job's lock, it can miss one.
  [[nodiscard]] bool has_task(const std::function<bool(const std::string& id)>& matches = {}) const;
  [[nodiscard]] std::vector<Task> tasks() const;
  // Those that have processes, the oldest first: no hold and no reservation, but the extern step.
  [[nodiscard]] std::vector<Task> started_tasks() const;
  [[nodiscard]] std::optional<Task> task(const std::string& id) const;
  [[nodiscard]] bool has(const Task& task) const { return tasks_.has(task.id); }
  [[nodiscard]] bool is_live(const Task& task) const;
  // Some task that keeps the run open.
  [[nodiscard]] std::optional<Task> keeper() const;
  [[nodiscard]] bool is_open() const;
  void save(const Task& task) const;
  void remove(const Task& task) const;

  [[nodiscard]] std::optional<Progress> progress(const std::string& task_id) const;
  [[nodiscard]] std::optional<sys::WallTime> time_of_progress(const std::string& task_id) const;
  void save_progress(const std::string& task_id, const Progress& progress) const;
  [[nodiscard]] JobProgress job_progress() const;
  void save(const JobProgress& progress) const;

  // Whoever watches a task, or tears it down, owns its watch lock.
  [[nodiscard]] std::optional<sys::FifoLock> try_watch(const std::string& task_id) const;
  // Fails if another has it.
  [[nodiscard]] sys::FifoLock take_watch(const std::string& task_id) const;
  [[nodiscard]] bool is_watched(const std::string& task_id) const;
  bool wait_until_unwatched(const std::string& task_id,
                            sys::Instant deadline) const;  // NOLINT(*-use-nodiscard)
  // Has watchers read the state again. The first returns whether there was one.
  bool notify_watcher(const std::string& task_id) const;  // NOLINT(*-use-nodiscard)
  void notify_watchers() const;
  // The same, and waits a while until these tasks' watchers have acted on it.
  void await_refresh(const std::vector<std::string>& task_ids, sys::Duration patience = 5s) const;
  // If there is no leader, some watcher becomes it.
  void notify_leader() const;

  // A job goes on without its record, so a failure is only logged and remembered.
  void record_lines(const std::vector<Json>& lines) const;
  void record(const auto& event) const { record_lines({record::to_line(event)}); }
  [[nodiscard]] bool is_record_complete() const { return !dir_.has(kIncomplete); }

  // Those that it has open, which a forked process must keep to go on using it.
  [[nodiscard]] std::vector<int> descriptors() const;

  RunState state;
  bool waits_for_lock = true;  // Otherwise `lock` throws at once if another has it.

 private:
  Run(StateDir::Handle home, std::string name, sys::Dir dir, sys::Dir tasks, RunState stored);

  [[nodiscard]] bool is_running(const Task& task, const process::Identity& identity) const;
  void move_to(Run restored);

  StateDir::Handle home_;
  std::string name_;
  sys::Dir dir_;
  sys::Dir tasks_;
  mutable sys::Fd record_file_;
  std::list<Change> changes_;
};

// The OOM kills, stops and escapes, and the gist of each task's start and end, for a `jobhook run` that has
// it open. The record may hang, or lack them.
inline constexpr const char* kFindings = "findings";

// The locks, in a run's directory, of the leader and of whoever ends the run.
inline constexpr const char* kLeaderLock = "leader";
inline constexpr const char* kEndLock = "end";

// Exists while another process waits for the task's watcher to read the state again.
inline std::string handover_file(const std::string& task_id) { return "handover." + task_id; }

// What the index knows a task by: its container's id, the `jobhook run` or the watcher above it, or its gid.
std::string container_key(std::string_view id);
std::string command_key(const process::Identity& caller);
std::string reaper_key(const process::Identity& watcher);
std::string gid_key(gid_t gid);
// All but the last, as far as it has them.
std::vector<std::string> index_keys(const Task& task);

}  // namespace jobhook::job
