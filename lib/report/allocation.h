#pragma once

#include <string_view>

#include "lib/report/run.h"

// A Slurm job keeps no process on a node between two of its steps, so each may have a run of its own there.
// They are shown as one.
namespace jobhook::report {

inline constexpr std::string_view kSlurmPrefix = "slurm-";

// Whether the run is named after its Slurm job, and so stands for that.
bool is_allocation(const RunRecord& run);

// Takes a run into the one that followed it on the same host.
void prepend(RunRecord& later, RunRecord earlier);

}  // namespace jobhook::report
