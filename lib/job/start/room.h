#pragma once

#include <functional>
#include <vector>

#include "lib/job/start/admission.h"

namespace jobhook::job {

// Those that wait for room, the first in the queue first.
std::vector<Task> waiting_tasks(const Run& run);

// In a job with `job.fit`, keeps a reserved task that has declared its memory waiting until that fits, or
// until the deadline. `pause` passes the time, without the job's lock, and may throw.
using Pause = std::function<void(sys::Duration)>;
void wait_for_room(Admission& admission, sys::Instant deadline, const Pause& pause);
void wait_for_containers_room(Admission& admission);

}  // namespace jobhook::job
