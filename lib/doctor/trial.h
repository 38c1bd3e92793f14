#pragma once

#include <optional>
#include <string>

#include "lib/doctor/scratch.h"
#include "lib/doctor/workload.h"
#include "lib/job/store/context.h"
#include "lib/report/run.h"

// Real jobs, placed as the user's own would be. Their records and log go to the scratch directory.
namespace jobhook::doctor {

struct Trial {
  Observations observations;
  report::RunRecord record;
};

std::string new_job_name();

// Runs a job that passes its memory limit, shares a segment and leaves a process behind.
Trial run_trial(const job::Context& context, const Scratch& scratch);

// Runs a job that does nothing. Returns why it could not start with these limits, if it couldn't.
std::optional<std::string> why_job_fails(const job::Context& context, const Scratch& scratch,
                                         const Limits& limits);

}  // namespace jobhook::doctor
