#pragma once

#include <string>
#include <vector>

#include "lib/report/figures.h"

namespace jobhook::report {

// One line of RFC 4180. Null is an empty cell, and text that a spreadsheet would run begins with an
// apostrophe.
std::string csv_line(const std::vector<Json>& cells);

std::string list_csv_heading();
std::string list_csv_line(const RunFigures& run);
// A row for each task.
std::string report_csv(const RunRecord& run);

}  // namespace jobhook::report
