#pragma once

#include <optional>
#include <vector>

#include "lib/report/heaps.h"
#include "lib/report/run.h"

namespace jobhook::report {

// A memory limit under which work that has passed will pass again.
struct Need {
  double bytes = 0;
  std::optional<HeapUse> heap;  // Set if it is a runtime's heap that asks for so much.
};

// `memory` is that of the job, a step or a task, and `tasks` are those in it. Nothing if it has no peak, or
// did so little that its real work must have been elsewhere.
std::optional<Need> need_of(const RunRecord& run, const record::MemoryUsage& memory,
                            const std::vector<const TaskRecord*>& tasks);

// Whether the task's programs could see the job's limits. With no cgroup, they size themselves to the host.
bool sees_limits(const RunRecord& run, const TaskRecord& task);

}  // namespace jobhook::report
