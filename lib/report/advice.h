#pragma once

#include "lib/report/findings.h"

namespace jobhook::report {

// What to ask for, or change, next time. Limits apply to each host, so the neediest host decides.
Sentences advice(const Run& run);

// The hosts that had OOM kills, then those with the highest peaks.
std::vector<const Run*> neediest_first(const Run& run);

}  // namespace jobhook::report
