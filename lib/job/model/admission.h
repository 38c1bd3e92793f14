#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lib/config/settings.h"
#include "lib/job/model/belonging.h"
#include "lib/job/model/run.h"
#include "lib/job/model/task.h"

// Who may join a job, and with which limits. Whoever starts a job or step sets them; a later task may name
// the same ones, or none.
namespace jobhook::job {

void refuse_unless_it_joins(const Submission& submission, const RunState& run);
void refuse_unless_it_joins(const Submission& submission, const std::string& name, const StepState& step);

// The run has yet to get its ids and its record.
// `room` is asked how much memory there is only if a share of that is wanted.
RunState new_run(const config::Settings& settings, const Submission& submission,
                 const std::function<uint64_t()>& room = {});
StepState new_step(const config::Settings& settings, const Submission& submission, std::string name);

// Whether it asks for limits that the step does not have.
bool asks_for_other_limits(const config::Request& request, const StepState& step);
Limits new_tasks_limits(const config::Settings& settings, const Submission& submission);

// The memory that a task with these limits has declared. One that only has its parent's is in that one's
// room.
std::optional<uint64_t> claim_of_task(const config::Settings& settings, const Submission& submission,
                                      const Limits& limits);
void refuse_unless_it_could_fit(const RunState& run, const StepState& step, std::optional<uint64_t> claim);
// What `job.fit` shares out.
uint64_t fitting_limit(const RunState& run);

// `kind` is "job", "step" or "task".
void refuse_above_caps(const Limits& asked, const Limits& caps, std::string_view kind);

// The limits that a level's cgroup is to have.
Limits own_limits(const LevelState& level);
// With those that were copied from a cgroup that the job has left.
Limits job_limits(const RunState& run);

// The tightest of the limits above a task, and the level that its memory limit comes from.
struct Cap {
  Limits limits;
  record::LimitLevel level = record::LimitLevel::kJob;
};
Cap cap_of(const RunState& run, const StepState& step, const Task& task = {});
// The limits that a task's own cgroup is to have.
Limits own_limits(const RunState& run, const StepState& step, const Task& task);

// What is recorded of each when it starts.
record::JobStart start_event(const RunState& run, std::string host);
record::StepStart start_event(const StepState& step);
record::TaskStart start_event(const RunState& run, const Task& task, std::optional<std::string> rank,
                              record::TaskNames names);

// Which of a command's figures will include those of a task beneath it. `cgroup` is where that task's
// processes are, and `is_reaped` says whether they descend from the command with no engine's monitor between.
std::optional<record::CountedIn> counted_in(const Task& parent, const Task& task, const cgroup::Path& cgroup,
                                            bool is_reaped);

// Whose the job's memory limit is: one that was copied from a cgroup that the job has left is not its own.
record::LimitLevel level_of_job_limit(const RunState& run);

}  // namespace jobhook::job
