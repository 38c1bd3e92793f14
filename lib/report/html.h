#pragma once

#include "lib/report/run.h"

namespace jobhook::report {

// Users' text for an element or a quoted attribute.
std::string html_escaped(std::string_view text);

// One page that runs no script and fetches nothing.
std::string report_html(const RunRecord& run);

}  // namespace jobhook::report
