#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/report/run.h"
#include "lib/report/words.h"

// What waiting for room has cost a run with `job.fit`.
namespace jobhook::report {

struct WaitStretch {
  sys::WallTime from;
  sys::WallTime to;
  uint64_t count = 0;  // The most that waited at once.
};

struct WaitTotals {
  uint64_t processes = 0;
  uint64_t tasks = 0;
  uint64_t most_processes = 0;  // At once.
  uint64_t most_tasks = 0;
  double seconds = 0;  // For which anything waited.
  std::optional<uint64_t> memory_without_waits;
  uint64_t not_held = 0;
  uint64_t started_without_room = 0;
  std::vector<WaitStretch> stretches;  // In order, and apart.
  bool are_compiles = true;
  bool has_guessed = false;
};
JOBHOOK_JSON(WaitTotals, processes, tasks, most_processes, most_tasks, seconds, memory_without_waits,
             not_held, started_without_room)

WaitTotals waits_of(const RunRecord& run);
void tell_waits(const RunRecord& run, Sentences& all);

}  // namespace jobhook::report
