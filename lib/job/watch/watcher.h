#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/watch/escape_finder.h"
#include "lib/job/watch/leader.h"
#include "lib/job/watch/left_cgroup.h"
#include "lib/job/watch/limit_mirror.h"
#include "lib/job/watch/reaper.h"
#include "lib/job/watch/weight_mirror.h"

namespace jobhook::job {

// Sees one container, command or hold through from its start to the end of its teardown.
class Watcher {
 public:
  // `has_gap`: it replaces one that died.
  Watcher(const sys::User& user, const TaskRef& ref, const sys::FifoLock& watch_lock, bool has_gap);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  // For the watcher that is the command's parent.
  void become_reaper(JoinBuildStep join);
  // Returns the command's wait status, if this is its parent.
  std::optional<int> watch();

 private:
  // The job or the step, until its deadline or its owner's exit has stopped it.
  struct Trigger {
    std::optional<std::string> step;
    LevelState level;
    std::optional<process::Process> owner;
  };
  void take_schedulers_signals();
  void note_termination();
  void await_interrupt();
  void look_if_signalled();
  void reload_task();
  void refresh();
  [[nodiscard]] bool is_done() const;
  sys::Instant tick();
  sys::Instant confirm_start();
  void stop_alone(record::StopReason reason);
  [[nodiscard]] bool has_running_container();
  [[nodiscard]] bool has_lost_owner(const Trigger& trigger);
  sys::Instant check_triggers();
  void record_look_before_stop();
  sys::Instant carry_out_stop();
  sys::Instant lead();
  void wait(sys::Instant until);
  void stop_engine_service();
  void end_containers_first();
  sys::Instant keep_limits();
  void let_processes_exit();
  [[nodiscard]] sys::Instant kill_time() const;
  void finish();

  Run run_;
  Task task_;
  const sys::FifoLock& watch_lock_;
  std::optional<process::Process> init_;
  std::optional<process::Process> caller_;
  sys::Fd schedulers_signals_;
  std::vector<Trigger> triggers_;
  std::optional<Recorder> recorder_;
  std::optional<LimitMirror> mirror_;
  std::optional<WeightMirror> weights_;
  std::optional<LeftCgroup> left_cgroup_;
  std::optional<Leader> leader_;
  std::optional<Reaper> reaper_;
  std::optional<EscapeFinder> escapes_;
  sys::Instant next_try_to_lead_;
  sys::Instant next_look_at_owner_;
  std::optional<std::vector<std::string>> containers_;  // Those that have yet to stop.
  std::optional<sys::Instant> asked_to_stop_;
  bool has_looked_before_stop_ = false;
  std::optional<record::BeforeStop> before_stop_;
  std::optional<sys::Instant> signalled_at_;
  std::optional<record::BeforeStop> before_signal_;
  bool is_finishing_ = false;
};

// Starts the process that watches a task, and returns once it is ready. It takes over the watch lock.
void spawn_watcher(const Run& run, const std::string& task_id, const sys::FifoLock& watch_lock, bool has_gap);

}  // namespace jobhook::job
