// When a watcher's duties are due.
#pragma once

#include <unistd.h>

#include <algorithm>

#include "lib/sys/clock.h"

namespace jobhook::job {

// Waking costs a watcher more than what it then does, so all its slow duties fall on one regular
// wake-up. Those of different watchers are spread out.
inline constexpr sys::Duration kWakePeriod = 900ms;
inline sys::Instant next_wake_up(sys::Duration period = kWakePeriod) {
  const sys::Instant now = sys::now();
  return now + period - (now.time_since_epoch() + ::getpid() * 37ms) % period;
}

// After `interval`, or at the next wake-up if that is sooner.
inline sys::Instant due_in(sys::Duration interval) { return std::min(sys::now() + interval, next_wake_up()); }

// A cgroup's counters miss nothing, so a task that has them is left alone while it is this young. Many are
// over by then.
inline constexpr sys::Duration kSettlingTime = 100ms;

// Short tasks are sampled often, or there would be nothing to say of them.
inline sys::Duration sample_interval(sys::Duration age) { return std::max<sys::Duration>(age / 8, 10ms); }

}  // namespace jobhook::job
