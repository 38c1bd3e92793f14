#include "lib/job/model/life_cycle.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {

using record::StopReason;

std::string task_id(const std::string& step, int number) {
  return fmt::format("{}+{}", sys::label(step), number);
}

bool is_live(const Task& task, sys::Instant now, const IsRunning& is_running) {
  constexpr sys::Duration kLongestReservation = 60s;
  constexpr sys::Duration kTimeToWithdraw = 2s;
  return task.visit(
      [&](const Workload& workload) { return is_running(workload.init); },
      [&](const Hold& hold) { return !task.stop && (!hold.sandbox || is_running(hold.sandbox->init)); },
      [&](const ExternStep&) { return !task.stop; },
      [&](const Reservation& reservation) {
        // A start that is under way when its job is stopped gets a moment to find out, and fail cleanly.
        if (task.stop && now > task.stop->since + kTimeToWithdraw) return false;
        return (reservation.is_callers_only_work || now < task.since + kLongestReservation) &&
               (!reservation.caller || is_running(*reservation.caller));
      });
}

bool keeps_run_open(const Task& task, sys::Instant now, const IsRunning& is_running) {
  const auto* command = std::get_if<HostCommand>(&task.role);
  return !task.is_dependent && is_live(task, now, is_running) &&
         (command == nullptr || is_running(command->caller));
}

bool close_for(StopReason reason, RunState& run, StepState* step, sys::Instant now) {
  if (reason == StopReason::kKill) return false;
  // An OOM kill ends what the step is running; only its time and its owner can't come back.
  if (step != nullptr)
    return std::exchange(step->is_stopped, step->is_stopped || reason != StopReason::kOutOfMemory);
  if (!run.is_ending && reason != StopReason::kOutOfMemory) run.kill_time = now + run.grace;
  return std::exchange(run.is_ending, true);
}

bool is_stopped_by(const Task& task, const std::optional<std::string>& step, StopReason reason) {
  if (task.stop) return false;
  return task.is<Hold>() ? !step && reason != StopReason::kKill : !step || task.step == *step;
}

std::optional<StopReason> due_stop(const LevelState& level, bool owner_has_exited, sys::Instant now) {
  if (level.owner && owner_has_exited) return StopReason::kOwner;
  if (level.deadline && now >= *level.deadline) return StopReason::kTimeout;
  return std::nullopt;
}

bool was_ended_by(const SignalSent& sent, std::optional<int> exit_code, sys::Duration grace,
                  sys::Instant now) {
  if (exit_code == 128 + sent.signal) return true;
  if (sent.sender != SignalSent::Sender::kCaller)
    return (sys::has(kInterrupts, sent.signal) || sent.signal == SIGKILL) && now < sent.at + grace;
  // Its containers are stopped before its end is known, and it may take any time to clean up and fail. A
  // server reloads at SIGHUP, and Java prints its threads at SIGQUIT.
  const bool is_soon = now < sent.at + 3 * grace;
  const bool has_failed = exit_code != 0;
  return sent.signal == SIGINT || sent.signal == SIGTERM ? is_soon || has_failed : is_soon && has_failed;
}

std::optional<StopReason> cut_short_by(const Task& task, std::optional<int> exit_code, sys::Duration grace,
                                       sys::Instant now) {
  if (task.stop) return task.stop->reason;
  const auto& sent = task.workload()->signalled;
  const bool was_killed =
      sent && sent->sender == SignalSent::Sender::kKill && was_ended_by(*sent, exit_code, grace, now);
  return was_killed ? std::optional{StopReason::kKill} : std::nullopt;
}

std::optional<StopReason> schedulers_reason(const Launch& launch, const record::TaskEnd& end,
                                            bool step_has_ended, std::optional<sys::WallTime> last_seen) {
  // Progress is saved this often at least.
  constexpr sys::Duration kLongestUnseen = 5s;
  const bool was_ended = end.stopped_by == StopReason::kOwner || end.stopped_by == StopReason::kKill ||
                         end.stopped_by == StopReason::kSignal || (end.lost && step_has_ended);
  const bool was_signalled =
      !end.stopped_by && sys::has(std::array{128 + SIGTERM, 128 + SIGKILL}, end.exit_code);
  const auto& limit = launch.job.end_time;
  const bool is_late = limit && last_seen &&
                       sys::seconds((*last_seen + (end.lost ? kLongestUnseen : 0s)).time_since_epoch()) >=
                           static_cast<double>(*limit);
  if ((was_ended || was_signalled) && is_late) return StopReason::kTimeout;
  return was_ended ? std::optional{end.stopped_by.value_or(StopReason::kOwner)} : std::nullopt;
}

bool may_have_failed_to_start(std::optional<int> exit_code) {
  constexpr std::array kFailures{1, 125, 126, 127, 128 + SIGKILL, 255};
  return !exit_code || sys::has(kFailures, *exit_code);
}

bool is_daemon_name(const RunState& run, std::string_view name) {
  return std::ranges::any_of(run.daemons,
                             [&](std::string_view daemon) { return daemon.substr(0, 15) == name; });
}

Removal plan_removal(const Task& task, const StepState& step, const HasOtherTask& has_other) {
  // Proving that a step has no other task takes a search through all, and most steps never had one.
  return {
      .is_last_of_step = !task.is<Hold>() && (step.next_task == 1 || !has_other(sys::label(task.step) + "+")),
      .is_last_of_run = !has_other("")};
}

Recovery recovery_for(const Task& task, bool is_live, bool is_watched) {
  if (task.is<Reservation>()) return is_live || is_watched ? Recovery::kNothing : Recovery::kDropReservation;
  if (is_watched) return is_live ? Recovery::kNothing : Recovery::kWaitForWatcher;
  return is_live ? Recovery::kReplaceWatcher : Recovery::kTearDown;
}

}  // namespace jobhook::job
