#pragma once

#include "lib/job/state/run.h"

// The figures of a step or job that can't be added up from its tasks'.
namespace jobhook::job {

// Each reads the level's cgroup, if there is one, into `progress`.
void sample_step(const Run& run, const std::string& step, Progress& progress);
void sample_job(const Run& run, Progress& progress);

// Each adds the counters, and gives what is to be recorded.
record::Usage step_usage(const Run& run, const std::string& step, const Progress& progress);
record::Usage job_usage(const Run& run, const Progress& progress);

}  // namespace jobhook::job
