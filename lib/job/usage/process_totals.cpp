#include "lib/job/usage/process_totals.h"

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace jobhook::job {

ProcessTotals::Figures& ProcessTotals::Figures::operator+=(const Figures& other) {
  user_ticks += other.user_ticks;
  system_ticks += other.system_ticks;
  if (other.io) {
    const process::Io own = io.value_or(process::Io{});
    io = {own.read_chars + other.io->read_chars, own.written_chars + other.io->written_chars};
  }
  return *this;
}

ProcessTotals::Seen ProcessTotals::read(const process::Stat& stat) const {
  Seen seen{stat.start_time, stat.parent, {stat.user_ticks, stat.system_ticks, process::read_io(stat.pid)}};
  const auto earlier = present_.find(stat.pid);
  if (!seen.figures.io && earlier != present_.end() && earlier->second.start_time == stat.start_time) {
    seen.figures.io = earlier->second.figures.io;
  }
  return seen;
}

// Each process is read at another moment. One that is reaped meanwhile may be in its parent's figures as
// well, and its children pass to another parent. The kernel marks it 'X' before it adds its figures there.
void ProcessTotals::confirm(pid_t pid, Seen& seen) {
  if (const auto stat = process::read_stat(pid);
      stat && stat->start_time == seen.start_time && stat->state != 'X') {
    seen.parent = stat->parent;
  } else {
    seen.figures = {};
    seen.is_reaped = true;
  }
}

void ProcessTotals::update(const std::vector<process::Stat>& processes,
                           const std::function<bool(pid_t)>& has_rested) {
  std::map<pid_t, Seen> now;
  std::map<pid_t, uint64_t> still_exited;
  for (const process::Stat& stat : processes) {
    const auto exited = exited_.find(stat.pid);
    if (exited != exited_.end() && exited->second == stat.start_time) {
      still_exited.insert(*exited);
    } else if (has(stat.pid) && has_rested(stat.pid)) {
      now.emplace(stat.pid, present_.at(stat.pid));
    } else {
      now.emplace(stat.pid, read(stat));
    }
  }
  // A cgroup stops listing a process before it is reaped, and until then its figures are still its own.
  for (const auto& [pid, seen] : present_) {
    const auto stat = now.contains(pid) ? std::nullopt : process::read_stat(pid);
    if (stat && stat->start_time == seen.start_time) now.emplace(pid, read(*stat));
  }
  for (auto& [pid, seen] : now) {
    if (!has_rested(pid)) confirm(pid, seen);
  }
  if (awaited_ && has(*awaited_) && (!now.contains(*awaited_) || now.at(*awaited_).is_reaped))
    now.insert_or_assign(*awaited_, present_.at(*awaited_));
  // One that is gone passed its figures up the line of its parents, as far as one that is still counted.
  const auto is_counted = [&](pid_t pid) {
    for (size_t steps = 0; steps <= present_.size(); ++steps) {
      const auto before = present_.find(pid);
      if (before == present_.end()) return exited_.contains(pid);
      if (const auto after = now.find(pid); after != now.end() &&
                                            after->second.start_time == before->second.start_time &&
                                            !after->second.is_reaped)
        return true;
      pid = before->second.parent;
    }
    return false;
  };
  for (const auto& [pid, seen] : present_) {
    if (!is_counted(pid)) departed_ += seen.figures;
  }

  present_ = std::move(now);
  exited_ = std::move(still_exited);
}

void ProcessTotals::note_exit(pid_t pid, uint64_t start_time, Figures figures) {
  if (!exited_.emplace(pid, start_time).second) return;
  if (const auto seen = present_.extract(pid); seen && !figures.io) figures.io = seen.mapped().figures.io;
  departed_ += figures;
}

ProcessTotals::Figures ProcessTotals::sum() const {
  Figures total = departed_;
  for (const auto& [pid, seen] : present_) total += seen.figures;
  return total;
}

}  // namespace jobhook::job
