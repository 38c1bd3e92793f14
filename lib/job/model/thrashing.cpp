#include "lib/job/model/thrashing.h"

#include <algorithm>
#include <utility>

#include "lib/sys/numbers.h"

namespace jobhook::job {

std::optional<ThrashingDetector::Thrashing> ThrashingDetector::update(const Reading& reading,
                                                                      sys::Instant now) {
  constexpr double kLeastRate = 1 << 20;  // Bytes a second.
  constexpr uint64_t kSurelyThrashing = uint64_t{1} << 30;
  constexpr sys::Duration kShortest = 5s;
  const Mark mark{reading.reread, now};
  const Mark last = std::exchange(last_, mark);
  const bool is_rereading =
      static_cast<double>(sys::minus(mark.reread, last.reread)) > kLeastRate * sys::seconds(now - last.time);
  // A kill, or a process that exits, leaves room for a moment.
  if (!began_ || !is_rereading || reading.used < reading.limit / 4 * 3) began_ = mark;
  const Thrashing so_far{sys::minus(mark.reread, began_->reread), now - began_->time};
  if (so_far.duration < kShortest || so_far.reread < std::min(reading.limit, kSurelyThrashing))
    return std::nullopt;
  return so_far;
}

}  // namespace jobhook::job
