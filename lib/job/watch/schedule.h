#pragma once

#include <array>
#include <functional>
#include <optional>
#include "lib/sys/clock.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

// When several are due, they are done in this order.
enum class Duty {
  kRefresh,
  kSchedulersSignal,
  kOomKills,  // Before the victim is reaped, and its status lost.
  kCourse,    // The task's way from running, through its stop, to its teardown.
  kTriggers,
  kReap,
  kChanges,
  kConfirmStart,
  kFit,
  kEnforce,
  kLimits,
  kLeftCgroup,
  kSample,
  kScan,
  kActivity,
  kEscapes,
  kLead,
  kWarn,
  kLevels,
  kHeartbeat,
  kExternOomKills,
  kExternSample,
  kExternScan,
};

// All that a watcher does, and when. A duty is due at its time, or when one of its descriptors is ready.
class Schedule {
 public:
  static constexpr sys::Instant kNever = sys::Instant::max();
  using Work = std::function<sys::Instant()>;  // Returns when it is next due.
  using Sources = std::function<void(sys::PollSet&)>;

  void add(Duty duty, sys::Instant due, Work work, Sources sources = {});
  void remove(Duty duty) { entries_.at(static_cast<size_t>(duty)).reset(); }
  void hasten(Duty duty, sys::Instant due = {});

  // Waits until some duty is due, and does those that are, unless it `is_over`. One that fails is tried
  // again, and keeps it from none of the others.
  void turn(const std::function<bool()>& is_over);

 private:
  struct Entry {
    sys::Instant due;
    Work work;
    Sources sources;
    bool has_failed = false;  // Its descriptors may still be ready, and must not make it spin.
  };

  void wait();
  static void perform(Entry& entry);

  std::array<std::optional<Entry>, static_cast<size_t>(Duty::kExternScan) + 1> entries_;
};

inline void add_readable(sys::PollSet& set, int fd) {
  if (fd >= 0) set.push_back({.fd = fd, .events = POLLIN});
}

}  // namespace jobhook::job
