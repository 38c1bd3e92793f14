#include "lib/job/members/cgroup_set.h"

#include <algorithm>
#include <csignal>
#include <optional>
#include <utility>
#include <vector>

#include "lib/cgroup/members.h"
#include "lib/job/cgroups/detach.h"
#include "lib/process/tree.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"

namespace jobhook::job {

CgroupSet::CgroupSet(sys::User user, const Task& task, TaskCgroups cgroups)
    : user_{std::move(user)},
      cgroups_{std::move(cgroups)},
      pausable_{task.placement().is<Moved>() || task.placement().is<Tracked>() ? cgroups_.origin
                                                                               : cgroup::Cgroup{}},
      origin_{task.placement().origin.path},
      is_on_host_{task.is<HostCommand>() || task.is<ExternStep>()} {
  if (const auto* command = std::get_if<HostCommand>(&task.role)) {
    reaper_ = command->reaper.pid;
    command_ = command->init.pid;
  }
}

bool CgroupSet::is_spared(const process::Stat& stat) const {
  return process::is_untouchable(stat) || (is_on_host_ && is_infrastructure(stat, reaper_, command_));
}

bool CgroupSet::lives_on(const process::Stat& stat) const {
  return !stat.is_dead_or_exiting() && !stat.is_being_killed() && !is_spared(stat) &&
         !(is_on_host_ && is_jobhook(stat));
}

std::vector<process::Stat> CgroupSet::list() {
  std::vector<process::Stat> found;
  for (const pid_t pid : cgroup::members(cgroups_.members)) {
    if (auto stat = process::read_stat(pid); stat && !is_spared(*stat)) found.push_back(std::move(*stat));
  }
  return found;
}

std::optional<process::Pidfd> CgroupSet::open(const process::Stat& stat) {
  auto process = cgroups_.members ? process::Pidfd::open(stat) : std::nullopt;
  // The pid came from the cgroup's list, but may have passed to another before its stat was read.
  if (process &&
      !sys::is_within(cgroup::Path::of_process(stat.pid).memory(), cgroups_.members.path().memory()))
    process.reset();
  return process;
}

// An engine's processes start in the cgroup of the command that ran it, and must outlive that cgroup.
bool CgroupSet::evict_spared() {
  const auto evict = [&](std::vector<pid_t> pids, const cgroup::Path& origin) {
    std::erase_if(pids, [&](pid_t pid) {
      const auto stat = process::read_stat(pid);
      return !stat || !is_spared(*stat);
    });
    return pids.empty() || move_back(user_, origin, pids);
  };
  return !is_on_host_ || (evict(cgroup::members(cgroups_.members), origin_) &&
                          evict(cgroup::unified_only(cgroups_.members), origin_.only({cgroup::kUnified})));
}

Leftovers CgroupSet::stop_leftovers() {
  const cgroup::Cgroup& cgroup = cgroups_.members;
  std::vector<pid_t> pids = cgroup::members(cgroup);
  // Freezing many takes as long as killing them, and among so many a few more or less don't matter.
  if (!pids.empty() && pids.size() <= Leftovers::kFew && evict_spared() && !cgroup::is_empty(cgroup)) {
    cgroup::freeze(cgroup);
    pids = cgroup::members(cgroup);
  }
  // None is killed until all are named: one death can bring on others, and a name goes with its process.
  Leftovers leftovers;
  for (const pid_t pid : pids) {
    if (leftovers.count >= Leftovers::kMostNamed) {
      ++leftovers.count;
    } else if (const auto stat = process::read_stat(pid); stat && lives_on(*stat)) {
      leftovers.add(pid, stat->name);
    }
  }
  return leftovers;
}

// A pid that is listed both before and after its pidfd is opened proves that pidfd to be a member's, or dead.
void CgroupSet::kill_each(const std::vector<pid_t>& pids) const {
  const size_t most_open = std::min<size_t>(sys::descriptor_share(), 500);
  for (size_t first = 0; first < pids.size(); first += most_open) {
    std::vector<std::pair<pid_t, sys::Fd>> opened;
    for (size_t i = first; i < std::min(first + most_open, pids.size()); ++i)
      opened.emplace_back(pids[i], process::open_pidfd(pids[i]));
    const std::vector<pid_t> still = cgroup::members(cgroups_.members);
    for (const auto& [pid, pidfd] : opened) {
      if (std::ranges::binary_search(still, pid)) process::send_signal(pidfd, SIGKILL);
    }
  }
}

// Returns whether there were any.
bool CgroupSet::kill_members() {
  if (!has_spared_) has_spared_ = !evict_spared();
  if (*has_spared_) {
    signal(SIGKILL);
    return !list().empty();
  }
  if (cgroup::kill_members(cgroups_.members)) return true;
  std::vector<pid_t> pids = cgroup::members(cgroups_.members);
  if (pids.empty()) return false;
  if (pids.size() <= Leftovers::kFew || std::exchange(has_tried_unfrozen_, true)) {
    cgroup::freeze(cgroups_.members);
    pids = cgroup::members(cgroups_.members);
  }
  kill_each(pids);
  return true;
}

void CgroupSet::thaw() {
  cgroup::thaw(pausable_);
  cgroup::thaw(cgroups_.members);
}

bool CgroupSet::kill_once(sys::Instant deadline) {
  const bool had_members = kill_members();
  cgroup::thaw(pausable_);
  if (!had_members) return true;
  cgroup::thaw(cgroups_.members);
  sys::wait_until(std::min(deadline, sys::now() + 100ms), [&] { return cgroup::is_empty(cgroups_.members); });
  return false;
}

}  // namespace jobhook::job
