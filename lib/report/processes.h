#pragma once

#include <string>
#include <vector>

#include "lib/report/run.h"
#include "lib/report/table.h"

namespace jobhook::report {

struct StepsProcess : record::Process {
  std::string step;
};

// The largest and the busiest of all of a run's tasks, the largest first. `most` is for each of the two.
std::vector<StepsProcess> notable_processes(const RunRecord& run, size_t most);

// The most that the processes came to at one time, each counted by its weight.
uint64_t most_at_once(const std::vector<record::Process>& processes,
                      uint64_t (*weight)(const record::Process&));

// The peak that they would have had if the largest had run at the same time, as many as ever did.
uint64_t unluckiest_peak(std::vector<record::Process> processes);

// Of the notable processes, and of the processes that were there when a task was stopped. Neither is given
// without rows.
std::vector<Table> process_tables(const RunRecord& run, size_t longest_command);

// What goes before each command so that the processes, which are in the order of their tree, show it.
std::vector<std::string> tree_indents(const std::vector<record::StoppedProcess>& processes);

}  // namespace jobhook::report
