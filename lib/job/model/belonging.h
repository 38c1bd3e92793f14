#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "lib/job/model/run.h"
#include "lib/job/model/task.h"
#include "lib/record/history.h"

// Who belongs to what. A name alone makes nothing another's: what a task was started beneath does.
namespace jobhook::job {

// One of a job's engine sockets, and where it leads.
struct SocketRoute {
  std::string engine;
  std::string path;
  bool is_cover = false;  // It stands at the engine's address, with the engine's permissions.
};

// A request, with the job that it turned out to belong to.
struct Submission {
  config::Request request;
  Founder kind = Founder::kContainer;
  std::optional<Launch> launch;
  bool is_inherited = false;  // It has not named its job.
  bool may_join = true;
  // It has its job's name only because a scheduler's steps are watched. It shares their record, and no more.
  bool begins_run = false;
  // The run that encloses the caller, or that it has named. No new one will do.
  std::optional<std::string> only_run;
  std::optional<std::string> parent;  // The id of the command that encloses it there.
  // The limit of the caller's own step, which a new one beneath it must not loosen.
  std::optional<uint64_t> step_ceiling;
  Limits parents_limits;  // A task beneath a command has that one's, unless it asks for less,
  std::optional<sys::Instant> parents_deadline;  // and no more time than that one has left.
  std::optional<SocketRoute> route;              // Through which a container was asked for.
  std::optional<record::Peaks> history;          // For a run that it begins, in place of the records'.
};

std::string run_name(const RunState& run);

// Which of its job's open runs, given oldest first, the submission joins. Nothing if it begins one.
std::optional<size_t> run_to_join(const Submission& submission, std::span<const RunState> open);
[[noreturn]] void refuse_to_guess(std::span<const RunState> open, std::string_view remedy);
[[noreturn]] void refuse_unknown_run(const std::string& job, const std::string& id);

// Whether a task that names no step joins that of its parent.
bool joins_parents_step(const config::Request& request, const StepState& parents);

bool is_dependent(const Submission& submission, const RunState& run);
bool is_owner(const Submission& submission, const RunState& run);

// The tasks by which `jobhook run` judges its command.
record::Scope::Reach reach_of(const Submission& submission, bool began_run);

// Who is starting a container that has run before, as far as a hook can tell.
enum class Starter { kUnknown, kUser, kRestartPolicy };

// What is known of a container whose last start was in a job.
struct Restart {
  bool names_job = false;  // By an annotation of its own.
  bool run_exists = false;
  bool is_released = false;  // Its engine has been told to stop it, so no policy will start it.
  Starter starter = Starter::kUnknown;
};
// Otherwise it is an ordinary container again.
bool still_belongs(const Restart& restart);

// A container that was running when the job began is another's, and so is one that runs without the job.
struct LastStart {
  bool is_running = false;
  std::optional<sys::WallTime> started_at;
  std::optional<sys::WallTime> stopped_at;
};
bool has_run_outside(const LastStart& last, const RunState& run);

}  // namespace jobhook::job
