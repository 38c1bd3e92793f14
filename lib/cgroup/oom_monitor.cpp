#include "lib/cgroup/oom_monitor.h"

#include <fmt/format.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "lib/cgroup/counters.h"
#include "lib/cgroup/limits.h"
#include "lib/cgroup/version.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

// Reading also rearms the descriptor for poll. One whose cgroup is gone is closed, or it would never rest.
std::optional<OomCounts> reread(sys::Fd& fd) {
  std::array<char, 512> buffer{};
  const ssize_t count = fd ? ::pread(fd.get(), buffer.data(), buffer.size(), 0) : -1;
  if (count >= 0) return OomCounts::parse({buffer.data(), static_cast<size_t>(count)});
  fd = {};
  return std::nullopt;
}

sys::Fd watch_v1(const Cgroup& cgroup) {
  sys::Fd events{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  const sys::Fd control = cgroup.open("memory.oom_control");
  const std::string request = fmt::format("{} {}", events.get(), control.get());
  return cgroup.try_write("memory", "cgroup.event_control", request) == 0 ? std::move(events) : sys::Fd{};
}

}  // namespace

OomMonitor::OomMonitor(Cgroup victims, const std::vector<Cgroup>& levels) : victims_{std::move(victims)} {
  for (const Cgroup& level : levels) {
    if (is_v2()) watch_v2(level, levels_.size());
    levels_.push_back({level, is_v2() ? sys::Fd{} : watch_v1(level)});
  }
  if (!is_v2()) return;
  for (Cgroup above = levels.front(); !above.path().memory().empty();) {
    above = Cgroup{above.path().parent()};
    if (above.read_number("memory.max")) watch_v2(above, 0);
  }
  kill_file_ = victims_.open("memory.events");
  new_events();  // Those before now were other tasks'.
}

void OomMonitor::watch_v2(const Cgroup& cgroup, size_t level) {
  if (sys::Fd fd = cgroup.open("memory.events.local"))
    event_files_.push_back({std::move(fd), level, cgroup.path().memory()});
}

void OomMonitor::outlast(Cgroup outermost) {
  victims_ = std::move(outermost);
  kill_file_ = victims_.open("memory.events");
  final_counts_.emplace(victims_);
}

std::optional<OomCounts> OomMonitor::read_victims_counts() {
  if (final_counts_) final_counts_->follow();
  const auto counts = reread(kill_file_);
  return counts || !final_counts_ ? counts : final_counts_->read();
}

void OomMonitor::add_to(sys::PollSet& set) const {
  // On v1 every event that can strike here reaches the innermost level.
  const auto innermost =
      std::find_if(levels_.rbegin(), levels_.rend(), [](const Level& level) { return bool{level.events}; });
  if (innermost != levels_.rend()) set.push_back({.fd = innermost->events.get(), .events = POLLIN});
  for (const EventFile& file : event_files_) set.push_back({.fd = file.fd.get(), .events = POLLPRI});
  set.push_back({.fd = kill_file_.get(), .events = POLLPRI});
  if (final_counts_) set.push_back({.fd = final_counts_->fd(), .events = POLLIN});
}

std::vector<size_t> OomMonitor::new_events() {
  // The sum is read first, or an event between the two reads would seem to belong to no level.
  uint64_t unplaced = read_victims_counts().value_or(OomCounts{}).events;
  std::vector<uint64_t> own(levels_.size());
  for (EventFile& file : event_files_) {
    if (const auto counts = reread(file.fd)) file.events = counts->events;
    own[file.level] += file.events;
    if (sys::is_within(file.cgroup, victims_.path().memory())) unplaced = sys::minus(unplaced, file.events);
  }
  if (is_v1()) {
    // An event reaches the limit's level first and then all beneath, so a level's own are those that its
    // parent lacks. Reading from the inside out, no parent can seem to lag.
    for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
      if (!level->events) continue;
      if (eventfd_t count = 0; ::eventfd_read(level->events.get(), &count) == 0) level->seen += count;
      if (level->seen == 0) break;  // So none above has had one either.
    }
    uint64_t above = 0;
    for (size_t i = 0; i < levels_.size(); ++i) {
      own[i] = sys::minus(levels_[i].seen, above);
      above = std::max(above, levels_[i].seen);
    }
  }
  std::vector<size_t> found;
  for (size_t i = 0; i < levels_.size(); ++i) {
    const uint64_t fresh = sys::minus(own[i], levels_[i].reported);
    levels_[i].reported += fresh;
    // On v1 the removal of a cgroup raises the same event.
    if (fresh > 1 || (fresh == 1 && (!is_v1() || levels_[i].cgroup.exists()))) found.push_back(i);
  }
  // The innermost cgroup can take its count along, but on v2 those above keep the sum.
  const size_t innermost = levels_.size() - 1;
  if (unplaced > unplaced_events_ && std::ranges::count(found, innermost) == 0 &&
      !still_has_memory_files(levels_.back().cgroup))
    found.push_back(innermost);
  unplaced_events_ = std::max(unplaced_events_, unplaced);
  return found;
}

bool OomMonitor::sees_every_event() { return is_v1(); }

uint64_t OomMonitor::count_kills() {
  has_counter_ = false;
  const auto note = [&](const std::string& directory, uint64_t count, bool includes_innermost) {
    kills_[directory] = std::max(kills_[directory], count);
    has_counter_ |= includes_innermost;
  };
  if (is_v1()) {
    const std::string innermost = levels_.back().cgroup.path().memory();
    for (const std::string& directory : victims_.subtree()) {
      const std::string text =
          victims_.read("memory", (directory + "/memory.oom_control").substr(2)).value_or("");
      if (const auto count = sys::keyed_number(text, "oom_kill"))
        note(directory, *count, victims_.path().memory() + directory.substr(1) == innermost);
    }
  } else if (const auto counts = read_victims_counts()) {
    note(".", counts->victims(), true);
  }
  uint64_t total = 0;
  for (const auto& [directory, count] : kills_) total += count;
  return total;
}

uint64_t OomMonitor::count_own_kills() {
  return is_v2() ? count_kills() : read_oom_kills(victims_).value_or(0);
}

}  // namespace jobhook::cgroup
