#pragma once

#include "lib/job/model/run.h"
#include "lib/job/model/task.h"

// Format 1 of the live state. Across an upgrade, watchers of both releases read and write the same files, so
// no key may change its name or meaning.
namespace jobhook::job {

inline constexpr int kStateFormat = 1;

NLOHMANN_JSON_SERIALIZE_ENUM(Placement::Kind, {{Placement::Kind::kNoCgroup, "no-cgroup"},
                                               {Placement::Kind::kInJob, "under-task"},
                                               {Placement::Kind::kMoved, "moved"},
                                               {Placement::Kind::kOwnCgroup, "elsewhere"}})

JOBHOOK_JSON(Allocation, cgroup, memory)
JOBHOOK_JSON(ShmDir, is_tmpfs, has_huge_pages)
JOBHOOK_JSON(Tracing, backend, size_cap, parent)
JOBHOOK_JSON(Stopping, reason, since, follows_containers)
JOBHOOK_JSON(Hold::Sandbox, id, init)
JOBHOOK_JSON(Adoptee, process, origin)
JOBHOOK_JSON(SignalSent, signal, at, is_interrupt)
JOBHOOK_JSON(Launch, job, step_owner, job_limits, step_limits, cpus)
JOBHOOK_JSON(Mirror, own, written, level)
JOBHOOK_JSON(Progress, mirror, usage, last, oom_kills, may_have_missed, uncounted_memory, members, samples,
             processes, end)
JOBHOOK_JSON(JobProgress, job, steps, is_sampled, allocation_peak)

void json_fields(auto& field, Tree& tree) {
  JOBHOOK_FIELDS(tree, manager, job, copied, copied_from, has_limits)
  field("anchor", tree.base);
}

void json_fields(auto& field, LastSample& sample) {
  JOBHOOK_FIELDS(sample, peak, cache, page_faults, shared)
  field("held", sample.used);
}

void to_json(Json& json, const RunState& run);
void from_json(const Json& json, RunState& run);
void to_json(Json& json, const StepState& step);
void from_json(const Json& json, StepState& step);
void to_json(Json& json, const Task& task);
void from_json(const Json& json, Task& task);

}  // namespace jobhook::job
