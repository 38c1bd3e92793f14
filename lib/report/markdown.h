#pragma once

#include "lib/report/run.h"

namespace jobhook::report {

// In the dialect of GitHub's and GitLab's job summaries.
std::string report_markdown(const Run& run);

}  // namespace jobhook::report
