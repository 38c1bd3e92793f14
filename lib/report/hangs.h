#pragma once

#include <optional>
#include <span>
#include <string>

#include "lib/report/run.h"

// What a task was doing when it was stopped.
namespace jobhook::report {

// Whether it had nothing left but a well-known server, with nothing to do.
bool was_only_serving(const TaskRecord& task);
// Whether it was busy, or was running a build or tests.
bool was_unfinished(const TaskRecord& task);

// The process to look at, if all the tasks of these steps that timed out had long been idle.
std::optional<record::StoppedProcess> hung_process(std::span<const Step> steps);

// "had been idle for 58s: `cat fifo` (pid 9) was waiting on the other end of a FIFO"
std::optional<std::string> last_activity_text(const TaskRecord& task);

}  // namespace jobhook::report
