// When a watcher's duties are due.
#pragma once

#include <unistd.h>

#include "lib/sys/clock.h"

namespace jobhook::job {

// Waking costs a watcher more than what it then does, so all its slow duties fall on one beat. The beats of
// different watchers are spread out.
inline sys::Instant next_beat() {
  constexpr sys::Duration kBeat = 950ms;
  const sys::Instant now = sys::now();
  return now + kBeat - (now.time_since_epoch() + ::getpid() * 37ms) % kBeat;
}

// After `interval`, or on the next beat if that is sooner.
inline sys::Instant due_in(sys::Duration interval) { return std::min(sys::now() + interval, next_beat()); }

}  // namespace jobhook::job
