#pragma once

#include <optional>
#include <string>

#include "lib/job/store/context.h"
#include "lib/sys/fd.h"

namespace jobhook::job {

// What is left to do for a batch script that has ended.
struct EndedScript {
  Context context;
  std::string job;
  sys::Fd output;
};

// For the root process that the plugin starts. A fork of it leaves Slurm's cgroup, becomes the job's user,
// records the step and returns. For a batch script it returns once Slurm has no more to say, and Slurm waits
// for its exit.
std::optional<EndedScript> watch_slurm_step();

}  // namespace jobhook::job
