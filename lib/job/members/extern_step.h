#pragma once

#include <vector>

#include "lib/job/members/process_set.h"
#include "lib/job/store/run.h"
#include "lib/process/process.h"

namespace jobhook::job {

// The run's extern step, or a new one that has yet to be saved.
Task extern_step_of(const Run& run, const cgroup::Path& origin);
// Moves the processes into the step's level, or else has it track them where they are. The caller has the
// job's lock.
void add_to_extern_step(Run& run, Task& step, const std::vector<process::Pidfd>& processes, bool are_moved);
// Hands those of a command's processes that `job.daemons` names, with their descendants, to the extern step.
// Returns whether there were any. The caller has the job's lock.
bool keep_daemons(Run& run, const Task& task, ProcessSet& processes);

}  // namespace jobhook::job
