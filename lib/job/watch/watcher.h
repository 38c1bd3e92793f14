#pragma once

#include <optional>
#include <string>
#include <vector>
#include "lib/job/end/recorder.h"
#include "lib/job/fit/fitter.h"
#include "lib/job/model/stopping.h"
#include "lib/job/watch/escape_finder.h"
#include "lib/job/watch/leader.h"
#include "lib/job/watch/left_cgroup.h"
#include "lib/job/watch/limit_mirror.h"
#include "lib/job/watch/reaper.h"
#include "lib/job/watch/schedule.h"
#include "lib/job/watch/triggers.h"
#include "lib/job/watch/weight_mirror.h"

namespace jobhook::job {

struct CommandEnd {
  int wait_status = 0;
  std::optional<record::StopReason> cut_short_by;
};
JOBHOOK_JSON(CommandEnd, wait_status, cut_short_by)

// Sees one container, command or hold through from its start to the end of its teardown. It is one loop over
// a `Schedule`, in which it waits for no lock and no process.
class Watcher {
 public:
  // `has_gap`: it replaces one that died.
  Watcher(Run& run, const Task& task, const sys::FifoLock& watch_lock, bool has_gap);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  // For the watcher that is the command's parent.
  void become_reaper(std::vector<std::string> engines, JoinBuildStep join);
  // Returns how the command ended, if this is its parent.
  std::optional<CommandEnd> watch();

 private:
  void watch_workload(const Workload& workload, bool has_gap);
  void keep_limits();
  void take_schedulers_signals();

  void restore_if_lost();
  void reload_task();
  void refresh();
  void describe_if_signalled();
  sys::Instant confirm_start();
  sys::Instant check_triggers();
  void stop(const Triggers::Fired& fired);
  void stop_alone(record::StopReason reason);
  sys::Instant lead();
  sys::Instant fit();

  sys::Instant follow_course();
  [[nodiscard]] bool is_job_ending() const;
  [[nodiscard]] bool is_being_stopped(const Task& task) const;
  bool remains(Awaited awaited);
  bool has_running(std::optional<std::vector<std::string>>& ids,
                   const std::function<bool(const Task&)>& matches);
  void perform(Action action);
  void stop_fitting();
  void terminate();
  void note_exit();
  void conclude();

  Run& run_;
  Task task_;
  StepState step_;
  const sys::FifoLock* watch_lock_;
  std::optional<sys::FifoLock> restored_lock_;
  Schedule schedule_;
  WatchState state_;
  Triggers triggers_;
  std::optional<process::Pidfd> init_;
  std::optional<process::Pidfd> caller_;
  std::optional<process::Pidfd> service_;
  sys::Fd schedulers_signals_;
  std::optional<TaskRecorder> recorder_;
  std::optional<Fitter> fitter_;
  std::optional<LimitMirror> mirror_;
  std::optional<WeightMirror> weights_;
  std::optional<LeftCgroup> left_cgroup_;
  std::optional<Leader> leader_;
  std::optional<Reaper> reaper_;
  std::optional<EscapeFinder> escapes_;
  std::vector<Triggers::Fired> fired_;  // The state may not show them yet.
  // Those that have yet to stop.
  std::optional<std::vector<std::string>> containers_;
  std::optional<std::vector<std::string>> nested_;
  bool is_handing_over_ = false;        // Its daemons are waiting for the job's lock.
  std::vector<process::Stat> servers_;  // Those that have been spared the signal.
  sys::WallTime exited_at_;

  std::optional<sys::Instant> signalled_at_;
  std::optional<record::BeforeStop> before_signal_;
  std::optional<record::BeforeStop> before_stop_;
};

// Starts the process that watches a task, and returns once it is ready. It takes over the watch lock.
void spawn_watcher(Run& run, const Task& task, const sys::FifoLock& watch_lock, bool has_gap);

}  // namespace jobhook::job
