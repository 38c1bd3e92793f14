#include "lib/job/members/tracked_set.h"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "lib/oci/spec.h"

namespace jobhook::job {

namespace {

process::SharedMemoryFinder shared_memory_finder(const Run& run, const Task& task) {
  const auto began =
      std::chrono::floor<std::chrono::seconds>(sys::wall_time() - (sys::now() - task.since) - 1s)
          .time_since_epoch()
          .count();
  const auto* container = std::get_if<Container>(&task.role);
  if (container == nullptr) return {std::nullopt, static_cast<uint64_t>(began)};
  return {{{container->init.pid, oci::is_unique_id(container->id) ? container->id : "",
            container->has_ipc_namespace, run.state.has_ipc_namespace}},
          static_cast<uint64_t>(began)};
}

}  // namespace

TrackedSet::TrackedSet(const Run& run, const Task& task, std::unique_ptr<CgroupSet> in_level)
    : in_level_{std::move(in_level)},
      // Pids can't have wrapped around yet, so there is no need to look at the whole host.
      born_after_{task.workload() != nullptr && !task.is<WatchedStep>() && sys::now() < task.since + 200ms
                      ? std::optional{task.workload()->init.pid}
                      : std::nullopt},
      tracker_{*task.placement().selector(), born_after_},
      shared_memory_{shared_memory_finder(run, task)} {
  if (born_after_ || !task.placement().selector()->roots.at(0).is_local()) return;
  for (const auto& [pid, start_time] : run.progress(task.id).value_or(Progress{}).members)
    tracker_.remember(pid, start_time);
}

std::vector<process::Stat> TrackedSet::list() {
  std::vector<process::Stat> found = in_level_->list();
  const auto listed = std::ssize(found);
  for (process::Stat& stat : tracker_.scan()) {
    if (!std::ranges::binary_search(found.begin(), found.begin() + listed, stat.pid, {},
                                    &process::Stat::pid) &&
        !in_level_->is_spared(stat))
      found.push_back(std::move(stat));
  }
  return found;
}

std::vector<pid_t> TrackedSet::pids() {
  std::vector<pid_t> found;
  std::ranges::set_union(in_level_->pids(), tracker_.pids(), std::back_inserter(found));
  return found;
}

bool TrackedSet::includes(const process::Stat& stat) {
  return !in_level_->is_spared(stat) && (tracker_.includes(stat) || in_level_->open(stat));
}

std::optional<process::Pidfd> TrackedSet::open(const process::Stat& stat) {
  auto process = process::Pidfd::open(stat);
  return !process || tracker_.includes(stat) ? std::move(process) : in_level_->open(stat);
}

// Stopping each as it is found makes one that forks and exits count once, unless it has just forked.
Leftovers TrackedSet::stop_leftovers() {
  std::map<pid_t, process::Stat> found;
  std::vector<process::Stat> stopped;
  std::optional<process::Pidfd> last_killed;
  const auto stop = [&](const process::Stat& stat) {
    if (!in_level_->lives_on(stat) || !found.emplace(stat.pid, stat).second) return;
    auto process = process::Pidfd::open(stat);
    if (found.size() <= Leftovers::kFew) {
      if (process && process->signal(SIGSTOP)) stopped.push_back(stat);
    } else if (process && process->signal(SIGKILL)) {
      last_killed = std::move(process);
    }
  };
  tracker_.chase(stop, sys::now() + 1s);
  const bool are_many = found.size() > Leftovers::kFew;
  // Not sooner: a child that one has just forked may be known only by its parent.
  for (size_t i = 0; are_many && i < stopped.size(); ++i) {
    if (const auto process = process::Pidfd::open(stopped[i])) process->signal(SIGKILL);
  }
  if (last_killed) static_cast<void>(last_killed->wait_for_exit(sys::now() + 100ms));

  Leftovers leftovers;
  for (const auto& [pid, stat] : found) {
    const auto now = are_many ? std::nullopt : process::read_stat(pid);
    const bool is_last_chance = leftovers.count == 0 && pid == found.rbegin()->first;
    if (are_many || (now && in_level_->lives_on(*now)) || is_last_chance) leftovers.add(pid, stat.name);
  }
  return leftovers;
}

bool TrackedSet::kill_once(sys::Instant deadline) {
  bool found = false;
  const auto kill = [&](const process::Stat& stat) {
    if (stat.is_dead() || in_level_->is_spared(stat)) return;
    found = true;
    if (stat.is_being_killed() && stat.threads <= 1) return;
    if (const auto process = process::Pidfd::open(stat)) process->signal(SIGKILL);
  };
  const bool are_gone = tracker_.chase(kill, deadline) && !found;
  const bool level_is_empty = in_level_->kill_once(deadline);
  if (!are_gone) std::this_thread::sleep_for(1ms);
  return are_gone && level_is_empty;
}

}  // namespace jobhook::job
