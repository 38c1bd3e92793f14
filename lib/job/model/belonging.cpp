#include "lib/job/model/belonging.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "lib/job/model/admission.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Two pipelines can use one name without knowing of each other. A step's name shows that they do know.
bool stands_alone(const Submission& submission) {
  return submission.kind == Founder::kCommand && !submission.is_inherited && !submission.request.step &&
         !submission.only_run;
}

}  // namespace

std::string run_name(const RunState& run) { return sys::label(run.job) + "." + run.id; }

void refuse_to_guess(std::span<const RunState> open, std::string_view remedy) {
  std::vector<std::string> runs;
  for (const RunState& run : open)
    runs.push_back(fmt::format("{} (since {})", run.id, sys::format_time(sys::WallTime{run.began_at})));
  sys::refuse("job {} has {} runs now: {}; {}", sys::quote(open.front().job), runs.size(),
              fmt::join(runs, ", "), remedy);
}

void refuse_unknown_run(const std::string& job, const std::string& id) {
  sys::refuse("job {} has no run {} now; `jobhook ps` shows those that are running", sys::quote(job),
              sys::quote(id));
}

std::optional<size_t> run_to_join(const Submission& submission, std::span<const RunState> open) {
  if (submission.begins_run) return std::nullopt;
  const std::string job = sys::quote(submission.request.job.value());
  std::vector<size_t> fitting;
  for (size_t i = 0; i < open.size(); ++i) {
    if (open[i].founder == Founder::kScheduler) continue;
    if (submission.only_run ? run_name(open[i]) == *submission.only_run
                            : !stands_alone(submission) || open[i].founder != Founder::kCommand)
      fitting.push_back(i);
  }
  if (fitting.empty() && submission.only_run) {
    sys::refuse(
        "job {} has ended, so nothing more can start or restart in it; start this from a new `jobhook run`",
        job);
  }
  if (fitting.empty()) return std::nullopt;
  if (submission.kind == Founder::kHold)
    sys::refuse("job {} is already running; end it first, or choose another name", job);
  if (fitting.size() > 1 && !submission.is_inherited) {
    refuse_to_guess(open, submission.kind == Founder::kCommand
                              ? "choose one with --run ID"
                              : "start this container beneath one of them, or give each a name of its own");
  }
  return fitting.front();
}

bool joins_parents_step(const config::Request& request, const StepState& parents) {
  if (parents.is_numbered && !parents.memory && !parents.requested.any()) return false;
  // One that asks for other limits can have them only in a step of its own.
  return !asks_for_other_limits(request, parents) &&
         (request.step_warnings.empty() || request.step_warnings == parents.warnings);
}

bool is_dependent(const Submission& submission, const RunState& run) {
  if (run.founder == Founder::kHold) return false;
  // A daemon can start a container for the command, and then only its annotation says whose it is.
  return submission.parent || (submission.kind == Founder::kContainer && !submission.is_inherited &&
                               run.founder == Founder::kCommand);
}

bool is_owner(const Submission& submission, const RunState& run) {
  return run.founder != Founder::kHold && !submission.parent;
}

record::Scope::Reach reach_of(const Submission& submission, bool began_run) {
  using enum record::Scope::Reach;
  if (!began_run) return kBeneath;
  return stands_alone(submission) ? kJob : kBeneathAndUnclaimed;
}

bool still_belongs(const Restart& restart) {
  if (restart.names_job || restart.run_exists || restart.starter == Starter::kRestartPolicy) return true;
  return restart.starter == Starter::kUnknown && !restart.is_released;
}

bool has_run_outside(const LastStart& last, const RunState& run) {
  const sys::WallTime began{run.began_at};
  return last.is_running || (last.started_at && last.started_at < began && last.stopped_at > began);
}

}  // namespace jobhook::job
