#pragma once

#include "lib/job/state/run.h"

namespace jobhook::job {

// Changes the memory limit of a running step or, with none named, of the job. Its allowance of swap stays.
// Refuses a limit below what can't be reclaimed.
void update_memory(Run& run, const std::optional<std::string>& step, uint64_t memory);

// What a task holds now, without cache.
uint64_t held_by(const Run& run, const TaskState& task);

}  // namespace jobhook::job
