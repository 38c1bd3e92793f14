#pragma once

#include <functional>
#include <optional>
#include <vector>
#include "lib/job/model/task.h"
#include "lib/sys/clock.h"

namespace jobhook::job {

// The course of a task from its start until its teardown: who is signalled when, and what is waited for.

enum class Phase {
  kRunning,
  // Init has exited. Each of these waits, for a bounded time, for the `Awaited` of the same name.
  kInterrupt,
  kFilters,
  kOtherTasks,
  kService,
  kCleanup,
  kMembers,
  kServers,
  kConcluding,
};

enum class Awaited {
  kContainers,  // Those that are being stopped with it. An engine's client is a host process, and should live
                // to see them stop.
  kInterrupt,   // Ctrl-C reaches the command and `jobhook run` at once, and only the second can tell.
  kFilters,     // Processes that have yet to digest what the command has piped to them.
  kOtherTasks,  // Only once they have gone is it plain which processes served them, and which are leftovers.
  kNested,      // Those of them that are commands beneath this one.
  kService,     // The engine that was started for the command.
  kCleanup,     // Engines' processes that have work to do after a container's exit.
  kMembers,     // Helpers such as Python's resource tracker clean up once their parent has gone.
  kWriters,     // Those of them that have not detached, and are writing a file.
  kServers,     // Of the others' files. They have been spared the signal, and are not among the members.
  kHandover,    // Daemons that have yet to be saved in the extern step.
};

enum class Action {
  kDescribe,  // Note what the processes are doing.
  kTerminate,
  kNoteExit,
  kLeaveJob,    // It is stopped, unless it has another owner.
  kStopNested,  // The commands beneath it, in a job that goes on.
  kTerminateService,
  kKillService,
  kTerminateRest,  // Those that an init with a stop signal of its own has left.
  kTerminateServers,
  kKeepDaemons,
};

struct WatchState {
  // What the task is.
  bool is_command = false;
  bool is_owner = false;
  bool has_service = false;
  bool has_stop_signal = false;
  bool dies_with_init = false;
  sys::Duration grace{};

  Phase phase = Phase::kRunning;
  sys::Instant entered_at;
  sys::Instant deadline;  // Of the phase.
  sys::Duration filters_took{};
  bool is_described = false;
  bool had_containers = false;
  bool has_stopped_nested = false;
  std::optional<sys::Instant> terminated_at;

  static WatchState of(const Task& task, sys::Duration grace);
};

struct Situation {
  sys::Instant now;
  bool init_has_exited = false;
  std::optional<Stopping> stop;
  bool job_is_ending = false;
  std::function<bool(Awaited)> remains;  // Asked only for what matters now, since each costs a read.
};

struct Advance {
  std::vector<Action> actions;
  sys::Instant next = sys::Instant::max();  // When to advance again, if nothing happens before.
};

Advance advance(WatchState& state, const Situation& seen);

}  // namespace jobhook::job
