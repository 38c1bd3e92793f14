#pragma once

#include "lib/job/context.h"
#include "lib/job/state/run.h"
#include "lib/oci/spec.h"

namespace jobhook::job {

// Gives the container's processes a supplementary gid from `gid_range` that no other process has, by which
// they can be found without a cgroup. Does nothing if there is no such gid; the other marks remain.
void add_tracking_gid(const Context& context, const Run& run, TaskState& task, oci::Spec& spec);

}  // namespace jobhook::job
