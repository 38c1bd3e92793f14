// The part of ProcessTable that works while memory has run out. Nothing here holds a process's memory.

#include <algorithm>
#include <csignal>
#include <utility>

#include "lib/job/model/ranking.h"
#include "lib/job/usage/process_table.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {

// A script's small helpers come and go all the time. One that is a victim is seen when memory runs out.
bool ProcessTable::Entry::is_exit_awaited() const {
  constexpr uint64_t kLeastLikelyVictim = uint64_t{4} << 20;
  return pidfd && !missed_at && (resident >= kLeastLikelyVictim || candidate.has_run > 0s);
}

void ProcessTable::add_to(sys::PollSet& set) const {
  for (const Entry& entry : entries_) {
    if (entry.is_exit_awaited()) set.push_back({.fd = entry.pidfd.get(), .events = POLLIN});
  }
}

void ProcessTable::note_exits() {
  sys::PollSet set;
  add_to(set);
  if (set.empty() || !sys::poll_until(set, {})) return;
  auto polled = set.begin();
  for (Entry& entry : entries_) {
    if (entry.is_exit_awaited() && (polled++)->revents != 0) entry.missed_at = sys::now();
  }
}

void ProcessTable::rule_out_exited() {
  for (Entry& entry : entries_) {
    if (entry.missed_at) entry.pidfd = {};
  }
}

void ProcessTable::rule_out(pid_t pid) {
  for (Entry& entry : entries_) {
    if (entry.pid == pid) entry.pidfd = {};
  }
  victims_.insert(pid);
}

bool ProcessTable::hold_active(ProcessSet& processes) {
  const std::vector<pid_t> pids = processes.pids();
  std::erase_if(victims_, [&](pid_t pid) { return !std::ranges::binary_search(pids, pid); });
  std::vector<OomCandidate> active;
  for (const pid_t pid : pids) {
    const auto known = members_.find(pid);
    const Member member = known != members_.end() ? known->second : Member{.is_own = true};
    const auto cpu_time =
        member.is_own && !victims_.contains(pid) ? process::read_cpu_time(pid) : std::nullopt;
    if (!cpu_time || cpu_time == member.cpu_time) continue;
    active.push_back({.pid = pid,
                      .parent = member.stat.parent,
                      .size = member.stat.resident_pages * process::page_size(),
                      .has_run = *cpu_time - member.cpu_time});
  }
  std::ranges::sort(active, std::greater{}, &OomCandidate::has_run);
  active.resize(std::min(active.size(), kMostLargest));

  // Those that were only held for an earlier kill make room.
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.peak == 0 && entry.stat.pid == 0 &&
           (!entry.pidfd || (entry.missed_at && sys::now() > *entry.missed_at + 500ms));
  });
  for (const OomCandidate& one : active) {
    auto entry =
        std::ranges::find_if(entries_, [&](const Entry& each) { return each.pid == one.pid && each.pidfd; });
    if (entry == entries_.end()) {
      Entry added{{.pid = one.pid}};
      added.candidate = one;
      added.last_scan = scans_;
      hold(added);
      entry = entries_.insert(entry, std::move(added));
    }
    entry->candidate.has_run = one.has_run;
    if (std::string name = process::read_name(one.pid); !name.empty()) {
      entry->candidate.name = std::move(name);
      entry->candidate.is_name_sure = true;
    }
  }
  return !pids.empty();
}

OomCandidate::Fate ProcessTable::fate_of(Entry& entry) {
  using Fate = OomCandidate::Fate;
  if (!process::release_memory_if_dying(entry.pidfd)) {
    // It lives on, and may yet run another program.
    entry.candidate.is_name_sure = entry.candidate.size >= kSettledSize;
    return Fate::kSpared;
  }
  const auto stat = process::read_stat(entry.pid);
  if (stat && (entry.stat.pid == 0 || stat->start_time == entry.stat.start_time)) {
    entry.candidate.parent = stat->parent;
    entry.candidate.name = stat->name;
    entry.candidate.is_name_sure = true;
    entry.candidate.faulted = sys::minus(stat->page_faults, entry.stat.page_faults) * process::page_size();
    if (stat->is_being_killed()) return Fate::kKilled;
    // A status of 0 is real only for one who may also read this.
    return !stat->is_exiting() || stat->wait_status != 0 || process::read_io(entry.pid) ? Fate::kSpared
                                                                                        : Fate::kVanished;
  }
  const auto status = process::status_of_reaped(entry.pidfd);
  return !status ? Fate::kVanished : status == SIGKILL ? Fate::kKilled : Fate::kSpared;
}

std::vector<OomCandidate> ProcessTable::candidates(sys::Instant since) {
  std::vector<OomCandidate> found;
  for (Entry& entry : entries_) {
    if (!entry.pidfd || entry.missed_at.value_or(since) < since) continue;
    if (entry.candidate.fate != OomCandidate::Fate::kKilled) entry.candidate.fate = fate_of(entry);
    found.push_back(entry.candidate);
  }
  return found;
}

bool ProcessTable::may_have_missed_one() const {
  constexpr pid_t kMostAsked = 1024;
  const pid_t newest = process::newest_pid();
  if (newest < newest_pid_ || newest - newest_pid_ > kMostAsked) return true;
  for (pid_t pid = newest_pid_ + 1; pid <= newest; ++pid) {
    if (::kill(pid, 0) != 0 && errno == ESRCH && std::ranges::count(entries_, pid, &Entry::pid) == 0)
      return true;
  }
  return false;
}

}  // namespace jobhook::job
