#pragma once

#include "lib/report/run.h"

namespace jobhook::report {

// Works out each task's part in the outcome of one host's run.
void assign_parts(RunRecord& run);

}  // namespace jobhook::report
