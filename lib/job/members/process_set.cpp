#include "lib/job/members/process_set.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/programs.h"
#include "lib/job/members/cgroup_set.h"
#include "lib/job/members/tracked_set.h"
#include "lib/job/members/watched_set.h"
#include "lib/process/descriptors.h"
#include "lib/process/meter.h"
#include "lib/record/log.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {

std::unique_ptr<ProcessSet> process_set_for(const Run& run, const Task& task, const TaskCgroups& cgroups) {
  auto in_cgroup = std::make_unique<CgroupSet>(run.user(), task, cgroups);
  std::unique_ptr<ProcessSet> all;
  if (task.placement().selector()) {
    all = std::make_unique<TrackedSet>(run, task, std::move(in_cgroup));
  } else {
    all = std::move(in_cgroup);
  }
  const auto* step = std::get_if<WatchedStep>(&task.role);
  return step != nullptr ? std::make_unique<WatchedSet>(std::move(all), step->daemon) : std::move(all);
}

void ProcessSet::signal(int number) {
  for (const process::Stat& stat : list()) {
    if (const auto process = open(stat)) process->signal(number);
  }
}

std::vector<process::Stat> signal_work(const Run& run, const Task& own, ProcessSet& processes, int signal,
                                       const std::function<bool(const Task&)>& gets_it_too) {
  const auto is_client = [&](const process::Stat& stat) {
    return traits_of(stat).relays_signals && std::ranges::any_of(run.tasks(), [&](const Task& task) {
             return task.is<Container>() && gets_it_too(task);
           });
  };
  const auto stands_for_another = [&](const process::Stat& stat) {
    return stat.name == "jobhook" &&
           std::ranges::any_of(run.home()->look_up(command_key({stat.pid, stat.start_time})),
                               [&](const TaskRef& ref) {
                                 const auto task = ref.run == run.name() ? run.task(ref.task) : std::nullopt;
                                 return task && task->is<HostCommand>() && gets_it_too(*task);
                               });
  };
  const bool can_be_relayed = signal != SIGKILL && signal != SIGSTOP && signal != SIGCONT;
  const pid_t init = own.workload() != nullptr ? own.workload()->init.pid : 0;
  std::vector<process::Stat> work;
  std::vector<process::Stat> servers;
  std::vector<process::Stat> clients;
  for (process::Stat& stat : processes.list()) {
    if (can_be_relayed && stands_for_another(stat)) continue;
    const bool is_server = can_be_relayed && stat.pid != init && process::serves_files(stat);
    (can_be_relayed && is_client(stat) ? clients : is_server ? servers : work).push_back(std::move(stat));
  }
  if (work.empty() && clients.empty()) std::swap(work, servers);
  servers.insert(servers.end(), clients.begin(), clients.end());
  for (const process::Stat& stat : work) {
    if (const auto process = processes.open(stat)) process->signal(signal);
  }
  return servers;
}

bool ProcessSet::has_any_but(const std::vector<process::Stat>& others) {
  return std::ranges::any_of(list(), [&](const process::Stat& stat) {
    return !stat.is_dead() && std::ranges::count(others, stat.pid, &process::Stat::pid) == 0;
  });
}

void ProcessSet::resume() {
  thaw();
  signal(SIGCONT);
}

std::vector<record::Unkillable> ProcessSet::kill_all(sys::Instant deadline) {
  // No listing is a snapshot, so one pass that finds nothing is not yet proof.
  for (int clean_passes = 0; sys::now() < deadline;) {
    bool is_clean = false;
    if (!record::attempt([&] { is_clean = kill_once(deadline); })) std::this_thread::sleep_for(100ms);
    clean_passes = is_clean ? clean_passes + 1 : 0;
    if (clean_passes == 2) return {};
  }
  std::vector<record::Unkillable> left;
  for (const process::Stat& stat : list()) {
    if (!stat.is_dead() && left.size() < Leftovers::kMostNamed)
      left.push_back({{stat.pid, stat.name}, std::string(1, stat.state)});
  }
  return left;
}

}  // namespace jobhook::job
