#pragma once

#include "lib/report/findings.h"

namespace jobhook::report {

// What to ask for, or change, next time. Limits apply to each host, so the neediest host decides.
Sentences advice(const RunRecord& run);

// The hosts that had OOM kills, then those with the highest peaks.
std::vector<const RunRecord*> neediest_first(const RunRecord& run);

}  // namespace jobhook::report
