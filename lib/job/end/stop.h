#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/store/run.h"

namespace jobhook::job {

// Has the watchers stop the running tasks of a step or, with none named, of the job. For any reason but
// `kill`, nothing more can start there. Asking again changes nothing. It is a `Run::change`.
// At a deadline every watcher asks, with its own task as `asker`, which it may have stopped already.
void request_stop(Run& run, const std::optional<std::string>& step, record::StopReason reason,
                  const std::optional<Task>& asker = {});

// Stops the job, unless another task keeps it open. It is a `Run::change`.
void leave_job(Run& run, const Task& owner);

// The extern step has no watcher, so the caller does this itself: SIGTERM, and SIGKILL at `kill_time`.
void stop_extern_step(const Run& run, sys::Instant kill_time);

// Does what `job.on-oom` asks after a kill in this step.
void apply_oom_policy(Run& run, const std::string& step);

// Takes processes out of the extern step again, with their descendants.
void give_back(Run& run, const std::vector<Adoptee>& adoptees);

}  // namespace jobhook::job
