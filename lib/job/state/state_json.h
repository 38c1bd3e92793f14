#pragma once

#include "lib/job/state/state.h"

// The stored form of the live state. A release must read what an earlier one left for jobs still running.
namespace jobhook::job {

NLOHMANN_JSON_SERIALIZE_ENUM(Kind, {{Kind::kContainer, "container"},
                                    {Kind::kCommand, "command"},
                                    {Kind::kHold, "hold"},
                                    {Kind::kExtern, "extern"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Placement, {{Placement::kNoCgroup, "no-cgroup"},
                                         {Placement::kUnderTask, "under-task"},
                                         {Placement::kMoved, "moved"},
                                         {Placement::kElsewhere, "elsewhere"}})

JOBHOOK_JSON(Tree, manager, anchor, job, copied, copied_from, has_limits)
JOBHOOK_JSON(Area, is_tmpfs, has_huge_pages)
JOBHOOK_JSON(Tracing, backend, size_cap, parent)
JOBHOOK_JSON(RunState, format, job, id, boot_id, record, syslog, options, memory, user_memory, grace,
             deadline, owner, launcher, tree, why_no_tree, area, has_ipc_namespace, segments,
             unrecorded_segments, trace, next_step, is_recorded, is_ending, kill_time)
JOBHOOK_JSON(StepState, name, options, memory, deadline, owner, launcher, next_task, is_recorded, is_stopped,
             earlier_hits, earlier_swap_hits)
JOBHOOK_JSON(Stopping, reason, since)
JOBHOOK_JSON(Signalled, signal, at)
JOBHOOK_JSON(Launch, job, step_owner, job_limits, step_limits, cpus)
JOBHOOK_JSON(TaskState, id, kind, step, number, rank, launch, is_inherited, secret, asker, since, extern_pids,
             trace, init, container, bundle, command, parent, exit_file, has_own_pids, has_area, ends_job,
             placement, cgroup, leaf, leaf_inode, owns_leaf, is_moved, marks, gid, surroundings, kills_around,
             stop, signalled)
JOBHOOK_JSON(LastSample, peak, held, cache, page_faults)
JOBHOOK_JSON(Progress, usage, last, oom_kills, may_have_missed, members, samples, end)
JOBHOOK_JSON(JobProgress, job, steps, is_sampled)

}  // namespace jobhook::job
