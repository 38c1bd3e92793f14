#pragma once

#include "lib/job/start/applicant.h"
#include "lib/job/start/tree.h"

// A job's /dev/shm and IPC namespace, which go with it. Whoever makes them holds the job's lock.
namespace jobhook::job {

// Makes what the applicant asks for and the run lacks, segments included.
void provide_shared_memory(const Context& context, Run& run, const Applicant& applicant, bool began_run,
                           const Origin& origin);

void provide_area(Run& run);
// Returns its path. It is made only when it is first needed, since a plain user's own commands can't.
std::string provide_ipc_namespace(Run& run);

// Whether this process can reach them. Rootless podman's hooks mount them in a namespace of podman's.
bool is_in_view(const Run& run, const std::string& root = "");

void remove_shared_memory(const Run& run);

}  // namespace jobhook::job
