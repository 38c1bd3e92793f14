#pragma once

#include "lib/job/model/run.h"
#include "lib/job/model/task.h"
#include "lib/sys/json.h"

namespace jobhook::sys {
JOBHOOK_JSON(Account, uid, gid, name, home, groups)
}  // namespace jobhook::sys

namespace jobhook::job {

// The live state is private to a release. With any change here, give `kStateFolder` the next number.
inline constexpr const char* kStateFolder = "state-3";

inline void to_json(Json& json, const Moved& /*row*/) { json = nullptr; }
inline void from_json(const Json& /*json*/, Moved& /*row*/) {}
inline void to_json(Json& json, const OwnCgroup& /*row*/) { json = nullptr; }
inline void from_json(const Json& /*json*/, OwnCgroup& /*row*/) {}
JOBHOOK_JSON(InJob, is_lifted)
JOBHOOK_JSON(Tracked, selector)
JOBHOOK_JSON(Placement::FirstCgroup, path, inode, is_owned)
JOBHOOK_JSON(Placement::KillsNearby, parent, in_parent, in_machine)
JOBHOOK_JSON(Placement, row, origin, nearby)

JOBHOOK_JSON(Stopping, reason, since, follows_containers)
JOBHOOK_JSON(Adoptee, process, origin)
JOBHOOK_JSON(SignalSent, signal, at, sender)
JOBHOOK_JSON(Launch, job, step_owner, job_limits, step_limits, cpus)
JOBHOOK_JSON(Reservation, is_container, secret, caller, is_callers_only_work, rank, launch, is_inherited,
             extern_pids, trace, gid, has_shm_dir, waiting_since, wait)
JOBHOOK_JSON(Container, init, placement, launch, signalled, adoptees, id, bundle, exit_file, gid,
             has_pid_namespace, has_shm_dir, has_ipc_namespace, stop_signal, memory_limit)
JOBHOOK_JSON(HostCommand, init, placement, launch, signalled, adoptees, program, caller, reaper, is_owner,
             engine_service, carried)
JOBHOOK_JSON(WatchedStep, init, placement, launch, first_task, daemon, program)
JOBHOOK_JSON(Hold::Sandbox, id, init)
JOBHOOK_JSON(Hold, sandbox)
JOBHOOK_JSON(ExternStep, placement, carried)
JOBHOOK_JSON(Task, id, step, number, since, level, parent, is_dependent, limits, claim, lacks_room, deadline,
             stop, role)

JOBHOOK_JSON(Tree, manager, base, job, copied, copied_from, has_limits)
JOBHOOK_JSON(Allocation, cgroup, memory)
JOBHOOK_JSON(Reader, account, records, by_sudo)
JOBHOOK_JSON(ShmDir, is_tmpfs, has_huge_pages)
JOBHOOK_JSON(Tracing, backend, size_cap, parent)

void level_fields(auto& field, LevelState& level) {
  JOBHOOK_FIELDS(level, requested, caps, flags, memory, warnings, sent_warnings, earlier_hits,
                 earlier_swap_hits, deadline, owner, launcher, is_recorded)
}
void json_fields(auto& field, RunState& run) {
  level_fields(field, run);
  JOBHOOK_FIELDS(run, job, id, boot_id, record, syslog, command_detail, on_oom, shares_ipc, daemons,
                 user_memory, allocation, allocated_cpus, grace, tree, why_no_tree, shm_dir,
                 has_ipc_namespace, segments, unrecorded_segments, trace, next_step, is_ending, kill_time)
  JOBHOOK_FIELDS(run, founder, first_task, began_at, oom_score_adj, restorations, restored_at, memory_share,
                 readers, allocated_memory, is_beside_steps, fits)
}
void json_fields(auto& field, StepState& step) {
  level_fields(field, step);
  JOBHOOK_FIELDS(step, name, next_task, is_numbered, is_stopped, is_renewed, claim)
}

JOBHOOK_JSON(Mirror, own, written, level)
JOBHOOK_JSON(LastSample, peak, used, cache, page_faults, shared, reused, next_reuse_check)
JOBHOOK_JSON(Progress, mirror, usage, last, oom_kills, may_have_missed, uncounted_memory, members, samples,
             processes, end)
JOBHOOK_JSON(JobProgress, job, steps, is_sampled, allocation_peak)

}  // namespace jobhook::job
