#pragma once

#include <cstdint>
#include <optional>
#include "lib/sys/clock.h"

namespace jobhook::job {

// A read of a process's files in /proc holds its memory. If the reader loses the processor there, and the
// kernel kills that process meanwhile, nothing is freed and the kernel kills another. So they are read only
// while no kill can be near.
class ReadGate {
 public:
  // With more room than this, the fastest allocator needs longer than a reader is ever held up.
  static constexpr uint64_t kAmpleRoom = uint64_t{64} << 20;
  // With less, the pace at which the room shrinks decides, and that takes a second reading this much later.
  static constexpr sys::Duration kSecondReading = 15ms;

  // `room` is what the tightest of the kernel's limits has left, without cache. `last_event` is when memory
  // last ran out.
  bool admits(std::optional<uint64_t> room, sys::Instant last_event, sys::Instant now);

 private:
  struct Closed {
    sys::Instant since;
    sys::Instant read_at;
    uint64_t room = 0;
  };

  std::optional<Closed> closed_;
};

}  // namespace jobhook::job
