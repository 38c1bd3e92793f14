#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

namespace jobhook {
using namespace std::chrono_literals;
}

namespace jobhook::sys {

// Deadlines use the monotonic clock, which all processes of one boot share.
using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;
using WallTime = std::chrono::system_clock::time_point;

inline Instant now() { return Clock::now(); }
inline WallTime wall_time() { return std::chrono::system_clock::now(); }

template <typename Rep, typename Period>
double seconds(std::chrono::duration<Rep, Period> duration) {
  return std::chrono::duration<double>{duration}.count();
}

// RFC 3339 in UTC, to the millisecond: 2026-12-25T10:00:00.120Z. Such strings sort by time.
std::string format_time(WallTime time);
std::optional<WallTime> parse_time(std::string_view text);

// For conditions that the kernel does not announce. Returns whether it came true in time.
template <typename Condition>
bool wait_until(Instant deadline, Condition condition) {
  for (Duration pause = 100us; !condition(); pause = std::min<Duration>(pause * 3 / 2, 10ms)) {
    if (now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace jobhook::sys
