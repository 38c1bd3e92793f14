#pragma once

#include <chrono>
#include <cstdint>

#include "lib/job/model/fitting.h"

namespace jobhook::job {

// Tells from the size and the CPU time of a process or a task whether it is getting anywhere.
class Activity {
 public:
  explicit Activity(sys::Instant now) : grew_at_{now}, worked_at_{now} {}

  void note(sys::Instant now, uint64_t used, std::chrono::nanoseconds cpu_time, bool is_runnable) {
    // Only a new peak counts, so that nothing can seem to progress for ever.
    if (used > peak_ + peak_ / 256) {
      peak_ = used;
      grew_at_ = now;
    }
    // On a busy host, even one that only polls is often waiting for a processor.
    if (!is_runnable) slept_at_ = now;
    const bool has_worked = now >= slept_at_ + kMoment / 2 || cpu_time >= cpu_time_ + kMoment / 50;
    if (has_worked) worked_at_ = now;
    if (has_worked || now >= counted_from_ + kMoment) {
      cpu_time_ = cpu_time;
      counted_from_ = now;
    }
  }
  // It has had no chance to.
  void excuse(sys::Instant now) { grew_at_ = worked_at_ = now; }

  [[nodiscard]] bool is_busy(sys::Instant now) const { return now < worked_at_ + kMoment; }
  [[nodiscard]] sys::Duration quiet(sys::Instant now) const {
    return now - (is_busy(now) ? grew_at_ : std::max(grew_at_, worked_at_));
  }

 private:
  static constexpr sys::Duration kMoment = 250ms;

  sys::Instant grew_at_;
  sys::Instant worked_at_;
  uint64_t peak_ = 0;
  sys::Instant slept_at_;
  sys::Instant counted_from_;
  std::chrono::nanoseconds cpu_time_{};  // At that time.
};

}  // namespace jobhook::job
