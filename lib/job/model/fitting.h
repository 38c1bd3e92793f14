#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lib/sys/clock.h"

// Who runs and who waits, so that a job's work fits in its memory. Holding a process frees nothing, so it is
// held before it takes what an older one will need.
namespace jobhook::job {

// Whether work that runs has stopped getting anywhere, perhaps because it waits for work that is held.
enum class Stall : uint8_t { kNone, kLikely, kSure };

// What one process, or one task, has and may come to have.
struct Claim {
  enum class Kind : uint8_t {
    kKnown,    // It runs only if `expected` fits.
    kUnknown,  // `expected` is a guess. It may grow for as long as that leaves its elders room.
    kFree,     // It can't be held, or others would wait for it.
    kParent,   // It is never held, and keeps its memory until others have finished.
  };

  uint64_t seniority = 0;  // The lowest is the oldest.
  uint64_t id = 0;
  uint64_t used = 0;
  uint64_t expected = 0;
  uint64_t stride = 0;  // What it may take before the next decision has stopped it.
  Kind kind = Kind::kUnknown;
  Stall stall = Stall::kNone;
  bool is_busy = false;       // It uses a processor.
  bool is_under_way = false;  // It has been given room for `expected`.
};

struct Plan {
  std::vector<bool> runs;  // For each claim.
  // The one that runs only because no other gets on. Others may be waiting for it, so it must not be held
  // again.
  std::optional<size_t> awaited;
  uint64_t headroom = 0;  // What new processes can take unseen, and do no harm.
};

// `used` is all that is under the limit, with what the claims have.
Plan plan_room(std::span<const Claim> claims, uint64_t limit, uint64_t used);

// With room for a command to have grown by a tenth.
uint64_t expected_from(uint64_t earlier_peak);
// For a command with no history. `programs_peak` is the most that its program is known to have needed.
uint64_t guessed_peak(uint64_t limit, uint64_t programs_peak, uint64_t used);

// What a process or a task is doing, for as far as that can be seen.
enum class Rest : uint8_t {
  kBusy,
  kAsleep,   // Time alone may wake it.
  kBlocked,  // On a pipe, a socket or a file lock.
};
// `quiet` is the time since it last grew or, if it is not busy, last worked. `stalled_twins` run the same
// program, as the workers at a barrier do.
Stall stall_of_process(Rest rest, sys::Duration quiet, size_t stalled_twins);
Stall stall_of_task(Rest rest, sys::Duration quiet);

}  // namespace jobhook::job
