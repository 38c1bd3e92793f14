#include "lib/job/watch/members.h"

#include <csignal>
#include <map>

#include "lib/cgroup/members.h"
#include "lib/job/state/levels.h"
#include "lib/process/spared.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"

namespace jobhook::job {
namespace {

constexpr size_t kMostNamed = 1000;

bool lives_on(const process::Stat& stat) {
  // A first thread that has exited leaves its flag set, while the others run on.
  return !stat.is_dead() && !stat.is_being_killed() && !(stat.is_exiting() && stat.threads <= 1);
}

cgroup::Group killable_group(const TaskState& task) {
  if (task.placement == Placement::kElsewhere) return task.leaf;
  return task.cgroup.empty() ? cgroup::Group{} : cgroup::Group::at(task.cgroup);
}

}  // namespace

cgroup::Group metered_group(const TaskState& task) {
  if (task.placement == Placement::kNoCgroup) return {};
  if (task.placement == Placement::kElsewhere) return task.leaf;
  cgroup::Group group = cgroup::Group::at(task.cgroup);
  if (task.placement == Placement::kUnderTask) return group;
  cgroup::Group moved = group.only({"memory"});
  if (task.owns_leaf) moved.paths.merge(cgroup::Group{task.leaf}.paths);
  return moved;
}

Members::Members(const Run& run, const TaskState& task)
    : user_{run.home()->user()},
      group_{killable_group(task)},
      origin_{task.leaf},
      is_on_host_{task.kind != Kind::kContainer},
      reaper_{task.parent} {
  if (task.leaf_inode && task.placement != Placement::kUnderTask && task.placement != Placement::kElsewhere)
    pausable_ = task.leaf;
  if (!task.marks) return;
  // Pids can't have wrapped around yet, so there is no need to look at the whole host.
  const bool is_young = task.init && sys::now() < task.since + 200ms;
  tracker_.emplace(*task.marks, is_young ? std::optional{task.init->pid} : std::nullopt);
  if (is_young || !task.marks->roots.at(0).is_local()) return;
  for (const auto& [pid, start_time] : run.progress(task.id).value_or(Progress{}).members)
    tracker_->remember(pid, start_time);
}

bool Members::is_spared(const process::Stat& stat) const {
  return process::is_untouchable(stat) || (is_on_host_ && process::is_infrastructure(stat, reaper_));
}

std::vector<process::Stat> Members::list_group() {
  std::vector<process::Stat> found;
  for (const pid_t pid : cgroup::members(group_)) {
    if (auto stat = process::read_stat(pid); stat && !is_spared(*stat)) found.push_back(std::move(*stat));
  }
  return found;
}

std::vector<process::Stat> Members::list() {
  std::vector<process::Stat> found = list_group();
  if (!tracker_) return found;
  const auto in_group = std::ssize(found);
  for (process::Stat& stat : tracker_->look()) {
    if (!std::ranges::binary_search(found.begin(), found.begin() + in_group, stat.pid, {},
                                    &process::Stat::pid) &&
        !is_spared(stat)) {
      found.push_back(std::move(stat));
    }
  }
  return found;
}

std::optional<process::Process> Members::open(const process::Stat& stat) {
  auto process = process::Process::open(stat);
  if (!process || (tracker_ && tracker_->includes(stat))) return process;
  // The pid came from the cgroup's list, but may have passed to another before its stat was read.
  const auto path = cgroup::Group::of_process(stat.pid).path();
  if (!path || !group_ || !sys::is_within(*path, *group_.path())) process.reset();
  return process;
}

void Members::signal(int number) {
  for (const process::Stat& stat : list()) {
    if (const auto process = open(stat)) process->signal(number);
  }
}

// An engine's processes start in the cgroup of the command that ran it, and must outlive that cgroup.
bool Members::evict_spared() {
  std::vector<pid_t> spared;
  for (const pid_t pid : is_on_host_ ? cgroup::members(group_) : std::vector<pid_t>{}) {
    if (const auto stat = process::read_stat(pid); stat && is_spared(*stat)) spared.push_back(pid);
  }
  if (spared.empty()) return true;
  try {
    for (const pid_t pid : spared) cgroup::move_into(origin_, pid);
  } catch (const sys::Error&) {
    return move_to_safety(user_, spared);
  }
  return origin_ || move_to_safety(user_, spared);
}

Members::Census Members::take_census() { return tracker_ ? count_marked() : count_in_group(); }

// Stopping each as it is found makes one that forks and exits count once, unless it has just forked.
Members::Census Members::count_marked() {
  std::map<pid_t, process::Stat> found;
  std::vector<process::Process> stopped;
  std::optional<process::Process> last_killed;
  const auto halt = [&](const process::Stat& stat) {
    if (!lives_on(stat) || is_spared(stat) || !found.emplace(stat.pid, stat).second) return;
    auto process = process::Process::open(stat);
    if (found.size() <= Census::kFew) {
      if (process && process->signal(SIGSTOP)) stopped.push_back(std::move(*process));
      return;
    }
    if (process && process->signal(SIGKILL)) last_killed = std::move(process);
  };
  tracker_->chase(halt, sys::now() + 1s);
  // Not sooner: a child that one has just forked may be known only by its parent.
  if (found.size() > Census::kFew) {
    for (const process::Process& earlier : stopped) earlier.signal(SIGKILL);
  }
  if (last_killed) static_cast<void>(last_killed->wait_for_exit(sys::now() + 100ms));

  Census census;
  for (const auto& [pid, stat] : found) {
    const auto now = found.size() > Census::kFew ? stat : process::read_stat(pid);
    const bool is_last_chance = census.count == 0 && pid == found.rbegin()->first;
    if (((now && lives_on(*now)) || is_last_chance) && census.count++ < kMostNamed)
      census.named.push_back({pid, stat.name});
  }
  return census;
}

Members::Census Members::count_in_group() {
  std::vector<pid_t> pids = cgroup::members(group_);
  // Freezing many takes as long as killing them, and among so many a few more or less don't matter.
  if (!pids.empty() && pids.size() <= Census::kFew && evict_spared() && !cgroup::is_empty(group_)) {
    cgroup::freeze(group_);
    pids = cgroup::members(group_);
  }
  // None is killed until all are named: one death can bring on others, and a name goes with its process.
  Census census;
  for (const pid_t pid : pids) {
    if (census.count >= kMostNamed) {
      ++census.count;
    } else if (const auto stat = process::read_stat(pid); stat && lives_on(*stat) && !is_spared(*stat)) {
      ++census.count;
      census.named.push_back({pid, stat->name});
    }
  }
  return census;
}

// A pid that is listed both before and after its pidfd is opened proves that pidfd to be a member's, or dead.
void Members::kill_each_in_group(const std::vector<pid_t>& pids) {
  constexpr size_t kMostOpen = 500;
  for (size_t first = 0; first < pids.size(); first += kMostOpen) {
    std::vector<std::pair<pid_t, sys::Fd>> opened;
    for (size_t i = first; i < std::min(first + kMostOpen, pids.size()); ++i)
      opened.emplace_back(pids[i], process::open_pidfd(pids[i]));
    const std::vector<pid_t> still = cgroup::members(group_);
    for (const auto& [pid, pidfd] : opened) {
      if (std::ranges::binary_search(still, pid)) process::send_signal(pidfd, SIGKILL);
    }
  }
}

bool Members::kill_group_once() {
  if (holds_spared_) {
    const std::vector<process::Stat> left = list_group();
    for (const process::Stat& stat : left) {
      if (const auto process = open(stat)) process->signal(SIGKILL);
    }
    cgroup::thaw(group_);
    return left.empty();
  }
  if (!cgroup::kill_members(group_)) {
    std::vector<pid_t> pids = cgroup::members(group_);
    if (pids.empty()) return true;
    if (pids.size() <= Census::kFew || std::exchange(has_tried_unfrozen_, true)) {
      cgroup::freeze(group_);
      pids = cgroup::members(group_);
    }
    kill_each_in_group(pids);
  }
  cgroup::thaw(group_);
  return false;
}

bool Members::kill_marked_once(sys::Instant deadline) {
  bool found = false;
  const auto kill = [&](const process::Stat& stat) {
    if (stat.is_dead() || is_spared(stat)) return;
    found = true;
    if (const auto process =
            stat.is_being_killed() && stat.threads <= 1 ? std::nullopt : process::Process::open(stat))
      process->signal(SIGKILL);
  };
  return !tracker_ || (tracker_->chase(kill, deadline) && !found);
}

std::vector<record::Unkillable> Members::kill_all(sys::Instant deadline) {
  holds_spared_ = !evict_spared();
  // No listing is a snapshot, so one pass that finds nothing is not yet proof.
  for (int clean_passes = 0; sys::now() < deadline;) {
    const bool marked_are_gone = kill_marked_once(deadline);
    const bool group_is_empty = !group_ || kill_group_once();
    cgroup::thaw(pausable_);
    clean_passes = marked_are_gone && group_is_empty ? clean_passes + 1 : 0;
    if (!group_is_empty)
      sys::wait_until(std::min(deadline, sys::now() + 100ms), [&] { return cgroup::is_empty(group_); });
    if (!marked_are_gone) std::this_thread::sleep_for(1ms);
    if (clean_passes == 2) return {};
  }
  std::vector<record::Unkillable> left;
  for (const process::Stat& stat : list()) {
    if (!stat.is_dead() && left.size() < kMostNamed)
      left.push_back({{stat.pid, stat.name}, std::string(1, stat.state)});
  }
  return left;
}

}  // namespace jobhook::job
