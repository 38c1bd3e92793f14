#pragma once

#include <string>

#include "lib/job/start/signal_relay.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

// Passes on the signals that `jobhook run` has received. If one asks the command to end, as Ctrl-C does, the
// task's watcher learns of that first.
void relay_signals(SignalRelay& relay, Run& run, const std::string& task_id, const process::Pidfd& command,
                   bool are_early);

}  // namespace jobhook::job
