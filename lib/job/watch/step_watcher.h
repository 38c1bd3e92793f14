#pragma once

#include <functional>
#include <optional>

#include "lib/job/store/run.h"
#include "lib/record/event.h"

namespace jobhook::job {

// How a scheduler's step has ended on this host.
struct StepEnd {
  int wait_status = 0;
  record::CpuUsage cpu;  // Of the processes that were waited for.
  std::optional<record::StopReason> stopped_by;
  bool is_jobs_stop = false;  // Otherwise only the step was stopped.
};

// Records the step until `ended` is readable, and then has `read_end` say how, if it can. It signals nothing,
// and sets no limit.
void watch_step(Run& run, const Task& task, sys::FifoLock watch_lock, int ended,
                const std::function<std::optional<StepEnd>()>& read_end);

}  // namespace jobhook::job
