#pragma once

#include "lib/job/state/run.h"

namespace jobhook::job {

// Has the watchers stop the running tasks of a step or, with none named, of the job. For any reason but
// `kill`, nothing more can start there. Asking again changes nothing.
void request_stop(Run& run, const std::optional<std::string>& step, record::StopReason reason);

// The extern step has no watcher, so the caller does this itself: SIGTERM, and SIGKILL at `kill_time`.
void stop_extern_step(const Run& run, sys::Instant kill_time);

// Has every watcher read the state again.
void ring_watchers(const Run& run);

}  // namespace jobhook::job
