#pragma once

#include "lib/report/run.h"
#include "lib/report/words.h"

namespace jobhook::report {

// Where the kernel trace and its snapshots are, and what they lack. A line ends with any path, to be copied.
Sentences trace_lines(const RunRecord& run);

}  // namespace jobhook::report
