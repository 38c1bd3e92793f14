#pragma once

#include <cstdint>
#include <optional>

#include "lib/sys/clock.h"

namespace jobhook::job {

// Tells when a job sits at its memory limit and does little but read back the pages that it has lost.
class ThrashingDetector {
 public:
  struct Reading {
    uint64_t limit = 0;
    uint64_t used = 0;    // With cache.
    uint64_t reread = 0;  // So far.
  };
  struct Thrashing {
    uint64_t reread = 0;
    sys::Duration duration{};
  };

  // Takes a reading every second or so.
  std::optional<Thrashing> update(const Reading& reading, sys::Instant now);

 private:
  struct Mark {
    uint64_t reread = 0;
    sys::Instant time;
  };
  std::optional<Mark> began_;
  Mark last_;
};

}  // namespace jobhook::job
