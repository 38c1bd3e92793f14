#pragma once

#include <functional>
#include <optional>

#include "lib/job/end/recorder.h"

// The one way in which tasks and runs end. It can be repeated, and resumes after a SIGKILL at any point.
// No caller may have the job's lock.
namespace jobhook::job {

// Kills what is left of a container or command, records its end and removes it. The caller owns its watch
// lock. `init` is empty if it had been reaped before anyone could open it, and `saw_exit` is false if it was
// dead by then. `wait_status` gives its status, if it can.
void tear_down(Run& run, const Task& task, TaskRecorder& recorder, const std::optional<process::Pidfd>& init,
               const std::function<std::optional<int>()>& wait_status, bool saw_exit);

// Removes a task that needs no record: a hold, or a start that failed.
void withdraw(Run& run, const Task& task);
void drop_lapsed_reservations(Run& run);

// If the run has no task left, kills its extern step, records its end and removes all that it had.
void finish_if_idle(Run& run);

}  // namespace jobhook::job
