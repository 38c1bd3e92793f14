#pragma once

#include "lib/job/store/run.h"
#include "lib/oci/spec.h"

// At a limit the kernel adds each process's oom_score_adj, as thousandths of that limit, to its size. So the
// largest dies only if all tasks have the same, and nothing dies if that is -1000.
namespace jobhook::job {

// Gives the task's first process the job's value, if the task is under a memory limit and has not asked for
// another. The first such task sets that value. The caller has the job's lock.
void weigh_alike(Run& run, const Task& task, pid_t init, const std::optional<oci::Spec>& spec);
// The same beforehand, so that it also holds for what `exec` adds.
void weigh_alike(const Run& run, const Task& task, oci::Spec& spec);

}  // namespace jobhook::job
