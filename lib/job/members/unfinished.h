#pragma once

#include "lib/job/members/process_set.h"

// Which of the processes that a command has left are still finishing its work. One that has a session of its
// own has detached, and is not. `caller` is the command's `jobhook run`, which has all that it has inherited.
namespace jobhook::job {

// As gzip is after `tool > >(gzip > out.gz)`: its input is a pipe of the command's making, which has ended.
bool has_filters(const RunState& run, ProcessSet& processes, pid_t caller);

// Every process inherits the caller's files, so those count only if they have been written to `since`.
bool has_writers(const RunState& run, ProcessSet& processes, pid_t caller, sys::WallTime since);

}  // namespace jobhook::job
