#pragma once

#include "lib/report/run.h"
#include "lib/report/table.h"

// Text for a terminal or a pipe. Users' text is made printable here.
namespace jobhook::report {

inline constexpr size_t kTerminalWidth = 80;

// Breaks a paragraph into lines that fit. The first starts with `lead`, and the others with as many blanks.
std::string wrapped(std::string_view text, std::string_view lead = "");

// Cuts the middle out of names as far as it must to fit `width`.
std::string table_text(Table table, size_t width = kTerminalWidth);

std::string processes_text(const RunRecord& run, size_t width);
std::string report_text(const RunRecord& run, bool with_colour);

}  // namespace jobhook::report
