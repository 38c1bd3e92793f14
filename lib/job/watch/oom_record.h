#pragma once

#include "lib/job/state/run.h"

namespace jobhook::job {

// Fills in what the steps held, and records the kill.
void record_oom_kill(const Run& run, record::OomKill kill);

// Does what `job.on-oom` asks after a kill in this step.
void apply_oom_policy(Run& run, const std::string& step);

}  // namespace jobhook::job
