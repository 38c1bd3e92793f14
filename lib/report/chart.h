#pragma once

#include "lib/report/run.h"

namespace jobhook::report {

// An HTML figure of one host's memory and CPU use over time.
std::string chart_html(const RunRecord& run);

}  // namespace jobhook::report
