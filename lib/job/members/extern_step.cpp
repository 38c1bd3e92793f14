#include "lib/job/members/extern_step.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "lib/cgroup/counters.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/programs.h"
#include "lib/job/model/life_cycle.h"
#include "lib/record/harmless.h"
#include "lib/record/writer.h"

namespace jobhook::job {
namespace {

// A child forked before its parent was moved is still outside, so look until there is none.
void move_with_descendants(Levels& levels, const std::string& level,
                           const std::vector<process::Pidfd>& adoptees) {
  constexpr int kMostRounds = 20;
  std::set<pid_t> moved;
  std::set<std::string> origins;
  std::vector<pid_t> pids;
  for (const process::Pidfd& process : adoptees) {
    if (process.has_exited()) continue;
    pids.push_back(process.pid());
    origins.insert(cgroup::Path::of_process(process.pid()).memory());
  }
  for (int round = 0; round < kMostRounds && !pids.empty(); ++round) {
    levels.attach(level, pids);
    moved.insert(pids.begin(), pids.end());
    pids.clear();
    for (const pid_t pid : process::all_pids()) {
      const auto stat = moved.contains(pid) ? std::nullopt : process::read_stat(pid);
      if (!stat || !moved.contains(stat->parent) || stat->is_dead() || is_infrastructure(*stat, 0)) continue;
      if (origins.contains(cgroup::Path::of_process(pid).memory()) && process::read_uid(pid) == ::getuid())
        pids.push_back(pid);
    }
  }
}

}  // namespace

Task extern_step_of(const Run& run, const cgroup::Path& origin) {
  return run.task(kExternId).value_or(Task{.id = kExternId,
                                           .step = std::string{record::kExternStep},
                                           .since = sys::now(),
                                           .role = ExternStep{{.row = InJob{}, .origin = {origin}}}});
}

void add_to_extern_step(Run& run, Task& step, const std::vector<process::Pidfd>& processes, bool are_moved) {
  Placement& placement = *step.placed();
  if (!are_moved && !placement.is<Tracked>()) placement.row = Tracked{};
  if (!are_moved && !placement.nearby.in_parent) placement.nearby.in_parent = cgroup::read_oom_kills({});
  auto* tracked = std::get_if<Tracked>(&placement.row);
  record::Adopt event;
  for (const process::Pidfd& process : processes) {
    if (tracked != nullptr) std::erase(tracked->selector.released, process.identity());
    if (!are_moved) tracked->selector.roots.push_back(process.identity());
    event.processes.push_back({process.pid(), record::harmless_name(process.stat().name)});
  }
  run.save(step);
  if (are_moved) {
    Levels levels{run};
    move_with_descendants(levels, step.level, processes);
  }
  // A step's start counts only the first time.
  run.record_lines({record::to_line(record::StepStart{.step = step.step}), record::to_line(event)});
  run.notify_leader();
}

bool keep_daemons(Run& run, const Task& task, ProcessSet& processes) {
  std::vector<process::Stat> listed = processes.list();
  std::ranges::stable_sort(listed, {}, &process::Stat::start_time);
  std::set<pid_t> pids;
  std::vector<process::Pidfd> daemons;
  for (const process::Stat& stat : listed) {
    if (stat.is_dead() || (!is_daemon_name(run.state, stat.name) && !pids.contains(stat.parent))) continue;
    pids.insert(stat.pid);
    if (auto daemon = processes.open(stat)) daemons.push_back(std::move(*daemon));
  }
  if (daemons.empty()) return false;

  Task step = extern_step_of(run, task.placement().origin.path);
  const bool are_moved = !task.placement().is_sampled();
  if (are_moved && step.level.empty()) {
    const Limits& carried = std::get<HostCommand>(task.role).carried;
    std::get<ExternStep>(step.role).carried = carried;
    if (!make_host_level(run, step, carried)) return false;
  }
  add_to_extern_step(run, step, daemons, are_moved);
  if (auto stored = are_moved ? std::nullopt : run.task(task.id)) {
    for (const process::Pidfd& daemon : daemons)
      std::get<Tracked>(stored->placed()->row).selector.released.push_back(daemon.identity());
    run.save(*stored);
  }
  return true;
}

}  // namespace jobhook::job
