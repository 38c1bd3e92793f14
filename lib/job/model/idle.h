#pragma once

#include <algorithm>

#include "lib/sys/clock.h"

namespace jobhook::job {

// Tells how long a task has gone without any work to speak of. A script that polls is idle, and so is a
// server that wakes now and then for its housekeeping.
class IdleClock {
 public:
  explicit IdleClock(sys::Instant start) : last_busy_{start}, last_note_{start} {}

  // `cpu_seconds` is what the task has used since the last note.
  void note(double cpu_seconds, sys::Instant now) {
    allowance_ =
        std::min(allowance_ + kIdleShare * sys::seconds(now - last_note_), kLongestChore) - cpu_seconds;
    last_note_ = now;
    if (allowance_ >= 0) return;
    allowance_ = kShortChore;
    last_busy_ = now;
  }

  [[nodiscard]] sys::Duration idle_time(sys::Instant now) const { return now - last_busy_; }

 private:
  static constexpr double kIdleShare = 0.03;  // Of a CPU. What it leaves unused, it can save up for a chore.
  static constexpr double kShortChore = 0.05;
  static constexpr double kLongestChore = 1;

  double allowance_ = 0;
  sys::Instant last_busy_;
  sys::Instant last_note_;
};

}  // namespace jobhook::job
