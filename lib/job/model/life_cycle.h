#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/job/model/run.h"
#include "lib/job/model/task.h"
#include "lib/sys/names.h"

// When tasks and runs are live, stopped and removed.
namespace jobhook::job {

std::string task_id(const std::string& step, int number);

inline std::string hold_id(const std::string& sandbox) { return kHoldId + ("." + sys::label(sandbox)); }
// Every other task's has a plus sign.
inline bool is_hold_id(std::string_view id) {
  return id.starts_with(kHoldId) && id.find('+') == std::string_view::npos;
}

using IsRunning = std::function<bool(const process::Identity&)>;

bool is_live(const Task& task, sys::Instant now, const IsRunning& is_running);
// Others can join a run, and its dependent tasks go on, for as long as some task does this.
bool keeps_run_open(const Task& task, sys::Instant now, const IsRunning& is_running);

// Closes the step, or with none the run, to new tasks, unless the reason leaves it open.
// Returns whether it was closed already.
bool close_for(record::StopReason reason, RunState& run, StepState* step, sys::Instant now);
// Whether stopping the step, or with none the job, stops this live task.
bool is_stopped_by(const Task& task, const std::optional<std::string>& step, record::StopReason reason);
// The containers, the commands and the extern step can each take the grace time, one after another.
inline sys::Duration longest_stop(const RunState& run) { return 3 * run.grace; }

// Why the job or step is to be stopped now, if it is.
std::optional<record::StopReason> due_stop(const LevelState& level, bool owner_has_exited, sys::Instant now);
// The signals with which a terminal, a shell or a CI runner asks a command to end.
inline constexpr std::array kInterrupts{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

// A signal may only mean to tell the task something.
bool was_ended_by(const SignalSent& sent, std::optional<int> exit_code, sys::Duration grace,
                  sys::Instant now);

// Why jobhook has stopped a command, if it has. A signal that would have come without jobhook is no reason.
std::optional<record::StopReason> cut_short_by(const Task& task, std::optional<int> exit_code,
                                               sys::Duration grace, sys::Instant now);

// Why the task's scheduler has ended it, if it has. `last_seen` is when the task was last known to run.
std::optional<record::StopReason> schedulers_reason(const Launch& launch, const record::TaskEnd& end,
                                                    bool step_has_ended,
                                                    std::optional<sys::WallTime> last_seen);

// For a task that was never seen to run its program: a runtime that gives up exits with 1, or kills init.
bool may_have_failed_to_start(std::optional<int> exit_code);

// The kernel keeps only the first 15 bytes of a process's name.
bool is_daemon_name(const RunState& run, std::string_view name);

// What goes with a task.
struct Removal {
  bool is_last_of_step = false;
  bool is_last_of_run = false;
};
// Whether the run has another task whose id starts so.
using HasOtherTask = std::function<bool(std::string_view prefix)>;
Removal plan_removal(const Task& task, const StepState& step, const HasOtherTask& has_other);

// What any process that comes across a task is to do about it.
enum class Recovery { kNothing, kWaitForWatcher, kReplaceWatcher, kTearDown, kDropReservation };
Recovery recovery_for(const Task& task, bool is_live, bool is_watched);

}  // namespace jobhook::job
