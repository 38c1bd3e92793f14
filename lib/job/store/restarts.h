#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/model/belonging.h"
#include "lib/job/store/run.h"

// An engine restarts a container from a process of its own, long after its caller has gone. A daemon starts
// every container so. A note under the container's id then says which job it belongs to.
namespace jobhook::job {

struct RestartNote {
  std::string job;
  std::string step;
  std::string run;
  bool needs_run = false;  // It may rejoin only that one.
  std::optional<std::string> parent;
  std::optional<Launch> launch;
  std::string bundle;
  bool is_refused = false;
  bool has_timed_out = false;
  bool is_released = false;  // The run is over, and its engine will not start it unasked.
  // The command through whose engine socket it is being started, for the first time in `run`.
  std::optional<std::string> expected_by;
  config::Keys labels;  // They count as annotations.
  std::optional<SocketRoute> route;
};

std::optional<RestartNote> find_restart_note(const StateDir& home, const std::string& container);

// Takes the place of what an earlier run has noted.
void expect_container(const Run& run, const std::string& task_id, const std::string& id, config::Keys labels,
                      const SocketRoute& route);
void forget_expected(const Run& run, const std::string& id);
bool has_run_in(const Run& run, const std::string& id);
std::vector<std::string> containers_of(const Run& run);

// Remembers a container that has started. Only an id that an engine made up is sure to mean it again.
void note_for_restart(const Run& run, const Task& task, const Container& container, bool is_inherited);

// Keeps every container that has run in the step, or the whole job, from coming back.
void refuse_restarts(const Run& run, const std::optional<std::string>& step, record::StopReason reason);

// Lets anyone start a container again, unless another run has taken it meanwhile.
void release_container(const StateDir& home, const std::string& run, const std::string& id);

// Forgets the containers that have been removed.
void prune_restart_notes(const StateDir& home);

}  // namespace jobhook::job
