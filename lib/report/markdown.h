#pragma once

#include <string_view>

#include "lib/report/run.h"
#include "lib/report/table.h"

namespace jobhook::report {

// In the dialect of GitHub's and GitLab's job summaries.
std::string report_markdown(const RunRecord& run, bool with_processes = false);

std::string markdown_escaped(std::string_view text);
std::string markdown_table(const Table& table);

}  // namespace jobhook::report
