#pragma once

#include <algorithm>
#include <utility>

#include "lib/sys/clock.h"

namespace jobhook::job {

// Tells how long a task has gone without any work to speak of.
class IdleClock {
 public:
  explicit IdleClock(sys::Instant start) : last_busy_{start}, last_work_{start}, last_note_{start} {}

  // `cpu_seconds` is what the task has used since the last note.
  void note(double cpu_seconds, sys::Instant now) {
    const double interval = sys::seconds(now - std::exchange(last_note_, now));
    allowance_ = std::min(allowance_ + kChoreShare * interval, kLongestChore);
    if (cpu_seconds <= kIdleShare * interval) return;
    last_busy_ = now;
    // However little, what goes on and on is no chore.
    allowance_ -= std::max(cpu_seconds, 2 * kChoreShare * interval);
    if (allowance_ >= 0) return;
    allowance_ = 0;
    last_work_ = now;
  }

  [[nodiscard]] sys::Duration idle_time(sys::Instant now) const { return now - last_busy_; }
  // The same but for short bursts, such as a server's housekeeping.
  [[nodiscard]] sys::Duration quiet_time(sys::Instant now) const { return now - last_work_; }

 private:
  static constexpr double kIdleShare = 0.03;  // Of a CPU. A script that polls for something takes less.
  static constexpr double kChoreShare = 0.15;
  static constexpr double kLongestChore = 3;

  double allowance_ = 0;  // CPU seconds, saved up for a chore.
  sys::Instant last_busy_;
  sys::Instant last_work_;
  sys::Instant last_note_;
};

}  // namespace jobhook::job
