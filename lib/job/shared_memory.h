#pragma once

#include "lib/job/applicant.h"
#include "lib/job/tree.h"

// A job's /dev/shm and its segments. They are charged to the job, and go with it.
namespace jobhook::job {

std::string area_path(const Run& run);

// Makes what the applicant asks for and the run lacks. The caller holds the job's lock.
void provide_shared_memory(const Context& context, Run& run, const Applicant& applicant, bool began_run,
                           const Origin& origin);

void remove_shared_memory(const Run& run);

}  // namespace jobhook::job
