#pragma once

#include "lib/report/run.h"
#include "lib/report/words.h"

namespace jobhook::report {

// What to do about the memory limits of one host's run, its steps and its containers, or about Slurm's.
Sentences memory_advice(const RunRecord& run);

// The same for kills at limits that are not the job's to set.
Sentences advice_on_limits_around(const RunRecord& run);

// Takes a run into the figures, if it is one to go by.
void include_earlier_run(EarlierRuns& earlier, const RunRecord& run);

}  // namespace jobhook::report
