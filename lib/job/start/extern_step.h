#pragma once

#include <vector>

#include "lib/job/store/context.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

// The processes with these pids, and their descendants. Refuses one that is gone, another user's, in another
// job, or not to be signalled.
std::vector<process::Pidfd> find_adoptees(const Run& run, const std::vector<pid_t>& pids);

// What it takes to give them back.
std::vector<Adoptee> describe_adoptees(const std::vector<process::Pidfd>& adoptees);

// Puts them in the extern step, where they die with the job. The caller has the job's lock.
void adopt(const Context& context, Run& run, const std::vector<process::Pidfd>& adoptees);

// Both, for a job that is running.
void adopt_into_job(const Context& context, Run& run, const std::vector<pid_t>& pids);

}  // namespace jobhook::job
