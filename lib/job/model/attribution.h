#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "lib/job/model/oom.h"
#include "lib/sys/clock.h"

namespace jobhook::job {

// Which OOM kills by the kernel are a task's, and whom they took.

// A process that was there when memory ran out, or just before.
struct OomCandidate {
  enum class Fate {
    kSpared,    // It lives on, or has ended in another way.
    kKilled,    // By SIGKILL, which anyone can send.
    kVanished,  // It was reaped before its status could be read.
  };

  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
  bool is_name_sure = false;  // It can't have run another program since that was read.
  Fate fate = Fate::kSpared;
  uint64_t size = 0;        // When it was last read, if it ever was.
  uint64_t faulted = 0;     // The memory that it is known to have touched since,
  sys::Duration has_run{};  // and the CPU time that it is known to have used.
};

// What the witnesses say at one moment.
struct OomReading {
  struct Logged {
    size_t level = 0;
    pid_t pid = 0;
    std::string name;
    std::optional<uint64_t> memory;
  };

  sys::Instant now;
  bool is_last = false;
  uint64_t counted = 0;  // All kills so far.
  bool has_counter = false;
  std::vector<size_t> events;  // The levels that have run out since the last reading.
  std::vector<Logged> logged;
  std::vector<OomCandidate> candidates;
  bool is_still_full = false;  // Memory was still used up after they were listed, so the victim had not gone.
  bool may_lack_victim = true;   // Some process may have come and gone without being listed.
  std::optional<uint64_t> held;  // What all processes under the limit had when it ran out.
};

struct OomState {
  // Whose kills the counter counts.
  enum class Counter {
    kOwn,
    kAllocation,  // The scheduler's job's, so any is this job's, whoever the victim was.
    kShared,      // Strangers' too, so only a member's death by SIGKILL makes one this task's.
  };

  Counter counter = Counter::kOwn;
  uint64_t settled = 0;             // How many of them have been dealt with.
  std::optional<pid_t> fatal_init;  // If everything dies with init.
  bool trusts_logged_pids = true;   // The log has those of the machine's first pid namespace.

  sys::Instant event_at = sys::Instant::min();
  std::vector<size_t> event_levels;
  bool has_unexplained_event = false;
  bool has_listed_victim = false;

  // The kill can be counted up to a tenth of a second after the event.
  [[nodiscard]] bool expects_kill(sys::Instant now) const {
    return has_unexplained_event && now < event_at + 500ms;
  }
  // The level that ran out, if only one did, and not long ago.
  [[nodiscard]] std::optional<size_t> last_level(sys::Instant now) const;
};

struct Attribution {
  uint64_t ordinal = 0;  // By the counter.
  std::optional<size_t> level;
  std::optional<pid_t> pid;
  std::optional<std::string> name;
  std::optional<uint64_t> memory;
  std::optional<pid_t> candidate;  // Named or not, it is to be left out of later readings.
};

std::vector<Attribution> attribute(OomState& state, OomReading seen);

}  // namespace jobhook::job
