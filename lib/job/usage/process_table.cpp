#include "lib/job/usage/process_table.h"

#include <algorithm>
#include <set>
#include <utility>
#include "lib/job/model/ranking.h"
#include "lib/job/usage/describe.h"
#include "lib/process/heap.h"
#include "lib/process/tree.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr size_t kMostNewest = 8;
// A kill is counted a scan or two after its victim has gone.
constexpr uint64_t kScansKept = 4;

uint64_t resident_bytes(const process::Stat& stat) { return stat.resident_pages * process::page_size(); }

}  // namespace

ProcessTable::ProcessTable(const RunState& run, const Task& task, const std::vector<record::Process>& earlier)
    : detail_{run.command_detail},
      init_{task.workload() != nullptr ? task.workload()->init.pid : 0},
      newest_pid_{init_} {
  for (const record::Process& process : earlier) entries_.push_back({process});
}

void ProcessTable::read_members(ProcessSet& processes) {
  const std::vector<pid_t> pids = processes.pids();
  if (!pids.empty()) newest_pid_ = process::newest_pid();
  const auto is_listed = [&](pid_t pid) { return std::ranges::binary_search(pids, pid); };
  // An orphan changes without running.
  for (auto& [pid, member] : members_) {
    const auto parent = members_.find(member.stat.parent);
    if (parent != members_.end() && (!is_listed(parent->first) || parent->second.stat.is_dead()))
      member.cpu_time = {};
  }
  std::erase_if(members_, [&](const auto& entry) { return !is_listed(entry.first); });
  for (const pid_t pid : pids) {
    const auto cpu_time = process::read_cpu_time(pid);
    const auto known = members_.find(pid);
    if (known != members_.end() && known->second.cpu_time == cpu_time && known->second.stat.state != 'R')
      continue;
    if (auto stat = cpu_time ? process::read_stat(pid) : std::nullopt) {
      const bool is_own = processes.includes(*stat);
      members_[pid] = {std::move(*stat), *cpu_time, is_own};
    } else {
      members_.erase(pid);
    }
  }
}

void ProcessTable::scan(ProcessSet& processes) {
  read_members(processes);
  note(members());
}

void ProcessTable::note(const std::vector<process::Stat>& listed) {
  ++scans_;
  largest_growing_ = 0;
  std::vector<bool> are_wanted(listed.size());
  mark_highest(listed, &process::Stat::resident_pages, kMostLargest, are_wanted);
  mark_highest(listed, &process::Stat::own_ticks, kMostBusiest, are_wanted);
  mark_highest(listed, &process::Stat::start_time, kMostNewest, are_wanted);
  last_seen_ = sys::wall_time();
  for (size_t i = 0; i < listed.size(); ++i) {
    const process::Stat& stat = listed[i];
    if (stat.is_dead_or_exiting()) continue;
    Entry* entry = find(stat);
    if (entry == nullptr && are_wanted[i] && stat.resident_pages > 0) entry = add(stat);
    if (entry == nullptr) continue;
    follow(*entry, stat);
    // One that no longer ranks is let go, unless it is notable.
    if (are_wanted[i]) entry->last_scan = scans_;
    entry->last_seen = last_seen_;
    entry->missed_at.reset();
  }
  for (Entry& entry : entries_) {
    const bool is_only_held = entry.stat.pid == 0 && members_.contains(entry.pid);
    if (entry.last_seen != last_seen_ && !entry.missed_at && !is_only_held) entry.missed_at = sys::now();
    if (!entry.missed_at || sys::now() < *entry.missed_at + 500ms) continue;
    entry.pidfd = {};
    entry.arguments = {};
  }
  forget_the_rest();
}

std::vector<process::Stat> ProcessTable::members() const {
  std::vector<process::Stat> own;
  own.reserve(members_.size());
  for (const auto& [pid, member] : members_) {
    if (member.is_own) own.push_back(member.stat);
  }
  return own;
}

bool ProcessTable::has_rested(pid_t pid) const {
  const auto found = members_.find(pid);
  return found != members_.end() && !found->second.had_run && !found->second.stat.is_dead() &&
         process::read_cpu_time(pid) == found->second.cpu_time;
}

ProcessTable::Entry* ProcessTable::find(const process::Stat& stat) {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.pid == stat.pid && entry.stat.start_time == stat.start_time &&
           entry.stat.arguments_address == stat.arguments_address &&
           entry.stat.has_not_executed() == stat.has_not_executed();
  });
  return found == entries_.end() ? nullptr : &*found;
}

ProcessTable::Entry* ProcessTable::add(const process::Stat& stat) {
  // Init is still the runtime, or the child of a vfork still has its parent's memory.
  if (stat.has_not_executed() && (stat.pid == init_ || process::shares_address_space(stat.pid, stat.parent)))
    return nullptr;
  Entry added{{}, stat};
  added.first_parent = stat.parent;
  for (Entry& entry : entries_) {
    if (entry.pid == stat.pid) entry.pidfd = {};
  }
  std::erase_if(entries_, [&](const Entry& entry) {
    if (entry.pid != stat.pid) return false;
    const bool is_unread = entry.stat.pid == 0 && (entry.peak == 0 || entry.name == stat.name ||
                                                   entry.name == recordable_name(detail_, stat.name));
    if (is_unread) added.peak = entry.peak;
    // What a fork showed before it ran a program of its own was its parent's.
    return is_unread || (entry.stat.start_time == stat.start_time && entry.stat.has_not_executed());
  });
  describe(added, stat);
  hold(added);
  return &entries_.emplace_back(std::move(added));
}

void ProcessTable::hold(Entry& entry) const {
  const auto held = std::ranges::count_if(entries_, [](const Entry& other) { return bool{other.pidfd}; });
  if (std::cmp_less(held, most_held_)) entry.pidfd = process::open_pidfd(entry.pid);
}

void ProcessTable::describe(Entry& entry, const process::Stat& stat) const {
  const bool is_renamed = stat.name != entry.stat.name;
  if (is_renamed) entry.role.reset();  // It may have a title now, which says more.
  entry.may_have_title |= is_renamed || stat.has_not_executed() ||
                          (entry.arguments.size() == 1 && sys::contains(entry.arguments.front(), " "));
  if (entry.may_have_title) entry.arguments.clear();
  record::Process fresh = describe_process(stat, detail_, entry, entry.arguments);
  // It may have let go of its memory since it was listed.
  if (fresh.resident > 0) entry.mapped_files = sys::minus(resident_bytes(stat), fresh.resident);
  if (is_renamed) entry.argv = entry.last_argv = std::nullopt;
  entry.described_size = stat.state == 'D' && entry.arguments.empty() ? 0 : resident_bytes(stat);
  if (fresh.argv) entry.last_argv = fresh.argv;
  if (entry.argv && (!fresh.argv || fresh.resident < entry.peak - entry.peak / 8))
    fresh.argv = std::move(entry.argv);
  fresh.peak = entry.freed > 0 ? entry.peak : std::max(fresh.peak, entry.peak);
  if (fresh.resident == 0) fresh.shared = entry.shared;
  record::raise(fresh.mapped, entry.mapped);
  fresh.resident = entry.resident;
  static_cast<record::Process&>(entry) = std::move(fresh);
  if (entry.heap && entry.heap->runtime == "java" && entry.jvm_counters.empty())
    entry.jvm_counters = process::find_jvm_counters(stat);
  note_heap(entry, stat);
}

void ProcessTable::note_heap(Entry& entry, const process::Stat& stat) {
  const auto jvm = entry.heap ? process::read_jvm_memory(stat, entry.jvm_counters) : std::nullopt;
  if (!jvm) return;
  record::raise(entry.heap->peak, jvm->heap);
  record::raise(entry.heap->metaspace, jvm->metaspace);
}

void ProcessTable::follow(Entry& entry, const process::Stat& stat) {
  // The files that it names may exist by now, and so be fit for the record.
  entry.described_size = std::min(entry.described_size, resident_bytes(stat));
  if (resident_bytes(stat) > entry.described_size + entry.described_size / 32 || stat.name != entry.stat.name)
    describe(entry, stat);

  entry.earlier_state = std::exchange(entry.stat, stat).state;
  entry.stat_time = sys::now();
  uint64_t resident = sys::minus(resident_bytes(stat), entry.mapped_files + entry.freed);
  // The kernel takes a victim's memory while it is still there.
  if (stat.is_being_killed()) resident = std::max(resident, entry.resident);
  if (resident > entry.resident + entry.resident / 100)
    largest_growing_ = std::max(largest_growing_, resident);
  // The new size may have pages that are not yet known to be given up.
  entry.peak = std::max(entry.peak, std::exchange(entry.resident, resident));
  entry.cpu_seconds = process::seconds_of_ticks(stat.own_ticks);

  entry.candidate = {.pid = stat.pid,
                     .parent = stat.parent,
                     .name = stat.name,
                     .is_name_sure = resident >= kSettledSize,
                     .size = resident};
}

void ProcessTable::note_freed(const std::map<pid_t, uint64_t>& freed) {
  const sys::Instant now = sys::now();
  const auto before = freed.empty() ? freed_at_ : std::exchange(freed_at_, now);
  for (Entry& entry : entries_) {
    const auto found = freed.find(entry.pid);
    if (entry.missed_at || (found == freed.end() && entry.freed == 0)) continue;
    if (entry.freed == 0) entry.peak = 0;  // The kernel's includes such pages.
    entry.freed = found == freed.end() ? 1 : found->second;
    // A size goes with the answer that is nearest to it in time.
    if (!before || entry.stat_time - *before > now - entry.stat_time)
      entry.resident = sys::minus(resident_bytes(entry.stat), entry.mapped_files + entry.freed);
  }
}

void ProcessTable::note_no_change() {
  const sys::WallTime before = std::exchange(last_seen_, sys::wall_time());
  for (Entry& entry : entries_) {
    if (entry.last_seen == before) entry.last_seen = last_seen_;
  }
}

void ProcessTable::forget_the_rest() {
  const std::vector<bool> are_notable = mark_notable(entries_);
  std::vector<Entry> kept;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (are_notable[i] || entries_[i].last_scan + kScansKept > scans_) kept.push_back(std::move(entries_[i]));
  }
  entries_ = std::move(kept);
}

std::vector<std::pair<process::Stat, process::Resident>> ProcessTable::read_peaks() {
  std::vector<std::pair<process::Stat, process::Resident>> peaks;
  for (auto& [pid, member] : members_) {
    const process::Stat& stat = member.stat;
    member.had_run = std::exchange(member.has_run, false);
    // Until then init is still the runtime, whose address space says nothing of the workload's.
    if (!member.had_run || !member.is_own || stat.is_dead() || (pid == init_ && stat.has_not_executed()))
      continue;
    const process::Resident& resident = peaks.emplace_back(stat, process::read_resident(stat)).second;
    Entry* entry = resident.peak > 0 ? find(stat) : nullptr;
    if (entry == nullptr) continue;
    entry->mapped_files = resident.file;
    entry->shared = resident.shared;
    record::raise(entry->mapped, resident.file);
    note_heap(*entry, stat);
    if (entry->freed == 0) entry->peak = std::max(entry->peak, sys::minus(resident.peak, resident.file));
  }
  return peaks;
}

record::Process ProcessTable::recorded(const Entry& entry) {
  record::Process process = static_cast<const record::Process&>(entry);
  process.peak = std::max(process.peak, process.resident);
  if (entry.stat.pid != 0) process.last_seen_at = sys::format_time(entry.last_seen);
  return process;
}

std::vector<record::Process> ProcessTable::notable() const {
  const std::vector<bool> are_notable = mark_notable(entries_);
  std::vector<record::Process> processes;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (are_notable[i]) processes.push_back(recorded(entries_[i]));
  }
  std::ranges::stable_sort(processes, std::greater{}, &record::Process::peak);
  return processes;
}

std::vector<record::StoppedProcess> ProcessTable::tree_of(std::vector<process::Stat> listed,
                                                          std::optional<sys::Instant> since,
                                                          size_t most) const {
  std::erase_if(listed, [](const process::Stat& stat) { return stat.is_dead_or_exiting(); });
  std::map<pid_t, const Entry*> known;  // The last program of each.
  for (const Entry& entry : entries_) {
    if (entry.stat.pid != 0 && (!entry.missed_at || (since && entry.missed_at >= since)))
      known[entry.pid] = &entry;
  }
  std::set<pid_t> gone;
  for (const auto& [pid, entry] : known) {
    auto live = std::ranges::find(listed, pid, &process::Stat::pid);
    if (live == listed.end() && since) {
      gone.insert(pid);
      live = listed.insert(live, entry->stat);
    }
    if (live == listed.end() || (!since && !live->is_being_killed())) continue;
    // The signal may have woken it, and made an orphan of it.
    if (live->state == 'R')
      live->state = since && entry->stat_time >= since ? entry->earlier_state : entry->stat.state;
    const auto parent = known.find(entry->first_parent);
    if (parent != known.end() && parent->second->stat.start_time <= live->start_time)
      live->parent = parent->first;
  }
  std::vector<record::StoppedProcess> tree;
  for (const process::Stat& stat : process::in_tree_order(std::move(listed))) {
    if (tree.size() == most) break;
    const auto entry = known.find(stat.pid);
    const bool is_gone = gone.contains(stat.pid);
    tree.push_back(is_gone ? record::StoppedProcess{recorded(*entry->second), std::string(1, stat.state)}
                           : describe_activity(stat, detail_));
    tree.back().parent = stat.parent;
    if (entry == known.end() || entry->second->stat.name != stat.name) continue;
    if (is_gone || !tree.back().argv) tree.back().argv = entry->second->last_argv;
    if (entry->second->role) tree.back().role = entry->second->role;
  }
  return tree;
}

void ProcessTable::fill_in(record::OomKill& kill) const {
  // The last program that it ran. Under another name, that one was never seen.
  const auto last = std::find_if(entries_.rbegin(), entries_.rend(),
                                 [&](const Entry& entry) { return entry.pid == kill.pid && entry.peak > 0; });
  const Entry* victim =
      last != entries_.rend() && kill.name && (last->stat.name == kill.name || last->name == kill.name)
          ? &*last
          : nullptr;
  if (victim != nullptr) std::tie(kill.argv, kill.role) = std::tie(victim->last_argv, victim->role);
  if (victim != nullptr && !kill.memory) {
    kill.memory = victim->resident;
    kill.memory_is_sampled = true;
  }
  if (!kill.others) return;
  // The others may have ended with the victim, so those count that were there when it was last seen.
  for (const Entry& entry : entries_) {
    if (entry.pid != kill.pid && entry.stat.pid != 0 &&
        entry.last_scan >= (victim != nullptr ? victim->last_scan : scans_))
      kill.others->push_back(recorded(entry));
  }
}

}  // namespace jobhook::job
