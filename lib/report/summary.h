#pragma once

#include "lib/report/figures.h"
#include "lib/report/findings.h"
#include "lib/report/table.h"

// What the text, Markdown and HTML reports say. It holds users' text as it is.
namespace jobhook::report {

// "Job ci-42: out of memory after 3m 12s"
std::string headline(const RunRecord& run);
// Which run it is, and where and when it started.
std::string byline(const RunRecord& run);

// Whether so many steps have only a number that the table has a row for each kind of command instead.
bool has_many_unnamed(const RunRecord& run);
// Of steps, of named containers and, if there are several, of hosts.
std::vector<Table> overview_tables(const RunRecord& run);
// Of OOM kills and tasks.
std::vector<Table> detail_tables(const RunRecord& run);

Table list_table();
std::vector<std::string> list_row(const RunFigures& run);

}  // namespace jobhook::report
