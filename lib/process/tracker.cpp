#include "lib/process/tracker.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/process/tree.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::process {
namespace {

// Beyond this many new pids, listing /proc is the cheaper way to find them.
constexpr pid_t kLongestPidRun = 4096;
constexpr sys::Duration kTimeToEnter = 500ms;

bool has_host_gid(pid_t pid, gid_t wanted) {
  static const std::string map = sys::read_kernel_file("/proc/self/gid_map").value_or("");
  return std::ranges::any_of(read_groups(pid),
                             [&](gid_t gid) { return sys::id_outside(map, gid) == wanted; });
}

}  // namespace

Tracker::Tracker(Selector selector, std::optional<pid_t> born_after)
    : reaper_{std::move(selector.reaper)},
      released_{std::move(selector.released)},
      dev_id_{selector.dev_id},
      gid_{selector.gid},
      examined_to_{born_after} {
  if (selector.pid_namespace) namespaces_.push_back({"ns/pid", *selector.pid_namespace});
  if (selector.mount_namespace) namespaces_.push_back({"ns/mnt", *selector.mount_namespace});
  if (reaper_ && !is_running(*reaper_)) reaper_.reset();
  for (const Identity& root : selector.roots) {
    if (Pidfd::open(root)) remember(root.pid, root.start_time);
  }
}

void Tracker::remember(pid_t pid, uint64_t start_time) {
  const auto stat = read_stat(pid);
  if (!stat || stat->start_time != start_time || is_released(*stat)) return;
  members_[pid] = start_time;
  for (Namespace& space : namespaces_) is_in(space, *stat, true);
}

// Until a namespace is pinned, its inode number may be a successor's. Only its unique id, a known member
// that is still inside, or the container's /dev proves that it is the same one.
bool Tracker::is_in(Namespace& space, const Stat& stat, bool is_known_member) {
  const std::string path = live_path(stat, space.link);
  if (namespace_inode(path) != space.id.inode) return false;
  if (!space.pin && (is_known_member || space.id.unique_id ||
                     (dev_id_ && tmpfs_id(live_path(stat, "root/dev")) == dev_id_))) {
    if (auto pin = PinnedNamespace::open(path); pin && pin->id() == space.id) space.pin = std::move(pin);
  }
  return space.pin.has_value();
}

bool Tracker::is_released(const Stat& stat) const {
  return std::ranges::any_of(released_, [&](const Identity& one) {
    return one.pid == stat.pid && one.start_time == stat.start_time;
  });
}

bool Tracker::descends_from_member(const Stat& stat) {
  const auto known = members_.find(stat.parent);
  const bool by_reaper = reaper_ && reaper_->pid == stat.parent;
  if (known == members_.end() && !by_reaper) return false;
  const auto parent = read_stat(stat.parent);
  return parent && parent->start_time == (by_reaper ? reaper_->start_time : known->second);
}

bool Tracker::includes(const Stat& stat) {
  const auto known = members_.find(stat.pid);
  if (known != members_.end() && known->second == stat.start_time) return true;
  if (stat.is_thread() || is_untouchable(stat) || is_released(stat)) return false;
  return descends_from_member(stat) ||
         std::ranges::any_of(namespaces_, [&](Namespace& space) { return is_in(space, stat, false); }) ||
         (gid_ && has_host_gid(stat.pid, *gid_));
}

std::optional<Stat> Tracker::examine(pid_t pid) {
  auto stat = read_stat(pid);
  if (stat && includes(*stat)) {
    members_[pid] = stat->start_time;
    return stat;
  }
  members_.erase(pid);
  return std::nullopt;
}

void Tracker::examine_each(const std::vector<pid_t>& pids, const Visitor& visit,
                           const std::function<bool(pid_t)>& is_done) {
  // If a read fails, the next scan must take in the whole host, since these pids are no longer new.
  const auto examined_to = std::exchange(examined_to_, std::nullopt);
  for (const pid_t pid : pids) {
    if (const auto stat = is_done(pid) ? std::nullopt : examine(pid)) visit(*stat);
  }
  examined_to_ = examined_to;
}

std::vector<pid_t> Tracker::take_new_pids() {
  const pid_t newest = newest_pid();
  const auto from = std::exchange(examined_to_, newest);
  if (!from || newest < *from || newest - *from > kLongestPidRun) {
    // After a wrap a child can have a lower pid than its parent, so begin just after the newest.
    examined_to_.reset();
    std::vector<pid_t> pids = all_pids();
    examined_to_ = newest;
    std::rotate(pids.begin(), std::ranges::upper_bound(pids, newest), pids.end());
    return pids;
  }
  std::vector<pid_t> pids(newest - *from);
  std::iota(pids.begin(), pids.end(), *from + 1);
  // A pid is handed out a moment before /proc shows it, so even an absent one is examined again.
  for (const pid_t pid : pids) recheck_until_.emplace(pid, sys::now() + kTimeToEnter);
  return pids;
}

std::vector<pid_t> Tracker::take_undecided_pids() {
  std::vector<pid_t> pids;
  for (const auto& [pid, until] : recheck_until_) pids.push_back(pid);
  std::erase_if(recheck_until_, [now = sys::now()](const auto& entry) { return entry.second < now; });
  std::ranges::copy(take_new_pids(), std::back_inserter(pids));
  return pids;
}

std::vector<Stat> Tracker::scan() {
  std::vector<pid_t> pids;
  for (const auto& [pid, start_time] : members_) pids.push_back(pid);
  std::ranges::copy(take_undecided_pids(), std::back_inserter(pids));

  std::map<pid_t, Stat> found;
  examine_each(
      pids, [&](const Stat& stat) { found.emplace(stat.pid, stat); },
      [&](pid_t pid) { return found.contains(pid); });
  std::vector<Stat> result;
  result.reserve(found.size());
  for (auto& [pid, stat] : found) result.push_back(std::move(stat));
  return result;
}

std::vector<pid_t> Tracker::pids() {
  std::erase_if(members_, [](const auto& member) { return !read_cpu_time(member.first); });
  examine_each(
      take_undecided_pids(), [](const Stat&) {}, [&](pid_t pid) { return members_.contains(pid); });
  std::vector<pid_t> found;
  found.reserve(members_.size());
  for (const auto& [pid, start_time] : members_) found.push_back(pid);
  return found;
}

bool Tracker::chase(const Visitor& visit, sys::Instant deadline) {
  for (const Stat& stat : scan()) visit(stat);
  for (auto pids = take_new_pids(); !pids.empty(); pids = take_new_pids()) {
    examine_each(pids, visit, [](pid_t) { return false; });
    if (sys::now() >= deadline) return false;
  }
  return true;
}

}  // namespace jobhook::process
