#include "lib/job/model/read_gate.h"

#include <algorithm>
#include <utility>

namespace jobhook::job {

bool ReadGate::admits(std::optional<uint64_t> room, sys::Instant last_event, sys::Instant now) {
  constexpr sys::Duration kSafeTime = 100ms;
  constexpr sys::Duration kLongestClosed = 1s;
  // A process that has been waiting for the processor shows no pace. It is likeliest to be about to meet the
  // limit if it is close to that, or if another just has.
  constexpr uint64_t kLeastRoom = uint64_t{2} << 20;
  constexpr sys::Duration kCalm = 200ms;
  const auto before = std::exchange(closed_, std::nullopt);
  if (room.value_or(kAmpleRoom) >= kAmpleRoom) return true;
  if (before && now < before->read_at + kSecondReading) {
    closed_ = before;
    return false;
  }
  if (before && last_event < before->read_at) {
    // A fall counts like a rise: one victim may have gone, and the next begun.
    const auto change = static_cast<double>(std::max(*room, before->room) - std::min(*room, before->room));
    const double pace = change / sys::seconds(now - before->read_at);
    if (*room >= kLeastRoom && now >= last_event + kCalm && now < before->read_at + kSafeTime &&
        pace * sys::seconds(kSafeTime) < static_cast<double>(*room))
      return true;
    // A job that swaps can stay at its limit for good.
    if (now >= std::max(before->since, last_event) + kLongestClosed) return true;
  }
  closed_ = {before ? before->since : now, now, *room};
  return false;
}

}  // namespace jobhook::job
