#include "lib/job/model/stopping.h"

#include <algorithm>
#include <utility>

namespace jobhook::job {
namespace {

constexpr sys::Duration kEnginePatience = 5s;
constexpr sys::Duration kTimeToTell = 2s;
constexpr sys::Duration kTimeToFollow = 500ms;
constexpr sys::Duration kLongestHandover = 100s;

bool follows_containers(const WatchState& state, const Stopping& stop) {
  return state.is_command && stop.follows_containers;
}

// A command that had to wait for the containers has the whole grace time too.
sys::Instant kill_time(const WatchState& state, const Stopping& stop) {
  const sys::Instant asked = follows_containers(state, stop)
                                 ? state.terminated_at.value_or(stop.since + state.grace / 2)
                                 : stop.since;
  return stop.reason == record::StopReason::kOutOfMemory ? asked : asked + state.grace;
}

// Nothing announces the end of what is awaited, so it is asked for, ever less often.
void poll(Advance& result, sys::Instant since, sys::Instant now, sys::Instant deadline) {
  result.next =
      std::min({result.next, deadline, now + std::clamp<sys::Duration>((now - since) / 4, 2ms, 20ms)});
}

void carry_out_stop(WatchState& state, const Situation& seen, Advance& result) {
  if (!seen.stop || state.terminated_at) return;
  const bool is_orderly = seen.stop->reason != record::StopReason::kOutOfMemory;
  if (is_orderly && !std::exchange(state.is_described, true)) result.actions.push_back(Action::kDescribe);
  const sys::Instant latest = seen.stop->since + state.grace / 2;
  if (follows_containers(state, *seen.stop) && seen.now < latest && seen.remains(Awaited::kContainers))
    return poll(result, seen.stop->since, seen.now, latest);
  state.terminated_at = seen.now;
  if (is_orderly) result.actions.push_back(Action::kTerminate);
}

void enter(WatchState& state, Phase phase, sys::Instant now, sys::Duration patience = {}) {
  state.phase = phase;
  state.entered_at = now;
  state.deadline = now + patience;
}

bool must_wait(WatchState& state, const Situation& seen) {
  const bool has_time = seen.now < state.deadline;
  switch (state.phase) {
    case Phase::kInterrupt:
      return has_time && state.is_command && !seen.stop && seen.remains(Awaited::kInterrupt);
    case Phase::kFilters:
      return has_time && state.is_command && !seen.stop && seen.remains(Awaited::kFilters);
    case Phase::kOtherTasks:
      if (!state.is_command) return false;
      if (!seen.job_is_ending)
        return has_time && seen.remains(seen.stop ? Awaited::kContainers : Awaited::kNested);
      state.had_containers = state.had_containers || seen.remains(Awaited::kContainers);
      return has_time && seen.remains(Awaited::kOtherTasks);
    case Phase::kService:
      return has_time && state.has_service && seen.remains(Awaited::kService);
    case Phase::kCleanup:
      return has_time && state.had_containers && seen.remains(Awaited::kCleanup);
    case Phase::kMembers:
      if (state.dies_with_init || !(seen.stop || state.is_command)) return false;
      if (seen.stop)
        state.deadline = kill_time(state, *seen.stop);
      else if (!has_time && seen.now < state.entered_at + kLongestHandover &&
               seen.remains(Awaited::kHandover))
        state.deadline = seen.now + 20ms;
      // A script can be between two writers, and a filter that had only just been forked was none yet.
      else if (const sys::Instant latest = state.entered_at + state.grace - state.filters_took;
               seen.now < latest && (seen.remains(Awaited::kWriters) || seen.remains(Awaited::kFilters)))
        state.deadline = std::max(state.deadline, std::min(latest, seen.now + kTimeToFollow));
      return seen.now < state.deadline && seen.remains(Awaited::kMembers);
    case Phase::kServers:
      return has_time && seen.remains(Awaited::kServers);
    case Phase::kRunning:
    case Phase::kConcluding:
      break;
  }
  return false;
}

void leave_phase(WatchState& state, const Situation& seen, std::vector<Action>& actions) {
  switch (state.phase) {
    case Phase::kRunning:
      actions.push_back(Action::kNoteExit);
      return enter(state, Phase::kInterrupt, seen.now, kTimeToTell);
    case Phase::kInterrupt:
      return enter(state, Phase::kFilters, seen.now, state.grace);
    case Phase::kFilters:
      state.filters_took = seen.now - state.entered_at;
      if (state.is_owner) actions.push_back(Action::kLeaveJob);
      return enter(state, Phase::kOtherTasks, seen.now, state.grace + kEnginePatience);
    case Phase::kOtherTasks:
      if (state.has_service) actions.push_back(Action::kTerminateService);
      return enter(state, Phase::kService, seen.now, state.grace + kEnginePatience);
    case Phase::kService:
      if (state.has_service) actions.push_back(Action::kKillService);
      return enter(state, Phase::kCleanup, seen.now, state.grace + kEnginePatience);
    case Phase::kCleanup:
      if (seen.stop && state.has_stop_signal && !state.dies_with_init)
        actions.push_back(Action::kTerminateRest);
      return enter(state, Phase::kMembers, seen.now, kTimeToFollow);
    case Phase::kMembers:
      if (!seen.stop || seen.now >= state.deadline || !seen.remains(Awaited::kServers))
        return enter(state, Phase::kConcluding, seen.now);
      actions.push_back(Action::kTerminateServers);
      return enter(state, Phase::kServers, seen.now, state.deadline - seen.now);
    case Phase::kServers:
    case Phase::kConcluding:
      return enter(state, Phase::kConcluding, seen.now);
  }
}

}  // namespace

WatchState WatchState::of(const Task& task, sys::Duration grace) {
  WatchState state{.dies_with_init = task.dies_with_init(), .grace = grace};
  task.visit([&](const Container& container) { state.has_stop_signal = container.stop_signal.has_value(); },
             [&](const HostCommand& command) {
               state.is_command = true;
               state.is_owner = command.is_owner;
               state.has_service = command.engine_service.has_value();
             },
             [](const auto&) {});
  return state;
}

Advance advance(WatchState& state, const Situation& seen) {
  Advance result;
  if (state.phase == Phase::kRunning && !seen.init_has_exited) {
    carry_out_stop(state, seen, result);
    if (seen.stop) result.next = std::min(result.next, kill_time(state, *seen.stop));
    if (seen.stop && seen.now >= kill_time(state, *seen.stop)) enter(state, Phase::kConcluding, seen.now);
    return result;
  }
  while (state.phase != Phase::kConcluding && !must_wait(state, seen)) {
    leave_phase(state, seen, result.actions);
    // What the next phase waits for depends on them.
    if (!result.actions.empty()) return {result.actions, seen.now};
  }
  if (state.phase == Phase::kConcluding) return result;
  carry_out_stop(state, seen, result);
  const bool are_nested_late = state.phase == Phase::kOtherTasks && !seen.job_is_ending && !seen.stop &&
                               seen.now >= state.entered_at + kTimeToFollow;
  if (are_nested_late && !std::exchange(state.has_stopped_nested, true))
    result.actions.push_back(Action::kStopNested);
  if (state.phase == Phase::kMembers && !seen.stop) result.actions.push_back(Action::kKeepDaemons);
  poll(result, state.entered_at, seen.now, state.deadline);
  return result;
}

}  // namespace jobhook::job
