#pragma once

#include "lib/report/run.h"

namespace jobhook::report {

// One host's run with only those tasks, and what befell them, that a command answers for.
RunRecord narrowed(RunRecord run, const record::Scope& scope);

}  // namespace jobhook::report
