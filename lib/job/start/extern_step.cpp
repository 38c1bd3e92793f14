#include "lib/job/start/extern_step.h"

#include <set>

#include "lib/cgroup/counters.h"
#include "lib/job/start/tree.h"
#include "lib/job/state/levels.h"
#include "lib/job/watch/leader.h"
#include "lib/job/watch/members.h"
#include "lib/process/spared.h"
#include "lib/process/tree.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Each is held by a descriptor until it is adopted.
constexpr size_t kMostAdoptees = 900;

// Which task each of this user's processes is in, by the name of its run and the task's id.
std::map<pid_t, std::pair<RunState, std::string>> processes_in_jobs(const StateDir::Handle& home) {
  std::map<pid_t, std::pair<RunState, std::string>> found;
  for (const std::string& name : home->runs().names()) {
    const auto run = Run::open(home, name);
    if (!run) continue;
    for (const TaskState& task : run->started_tasks()) {
      for (const process::Stat& stat : Members{*run, task}.list()) found[stat.pid] = {run->state, task.id};
    }
  }
  return found;
}

void refuse_unless_adoptable(const Run& run, const process::Process& process) {
  const std::string subject =
      fmt::format("process {} ({})", process.pid(), sys::printable(process.stat().name));
  if (process::is_untouchable(process.stat()) || process::is_infrastructure(process.stat(), 0)) {
    sys::refuse(
        "{} is the system's, an engine's or an ancestor of jobhook, so a job may never kill it; give another "
        "pid",
        subject);
  }
  if (process::read_uid(process.pid()) != ::getuid()) {
    sys::refuse("{} belongs to another user than job {}; only that user's own jobs can adopt it", subject,
                sys::quote(run.state.job));
  }
}

// A child forked before its parent was moved is still outside, so look until there is none.
void move_with_descendants(Levels& levels, const std::string& level,
                           const std::vector<process::Process>& adoptees) {
  constexpr int kMostRounds = 20;
  std::set<pid_t> moved;
  std::set<std::optional<std::string>> origins;
  std::vector<pid_t> pids;
  for (const process::Process& process : adoptees) {
    if (process.has_exited()) continue;
    pids.push_back(process.pid());
    origins.insert(cgroup::Group::of_process(process.pid()).path());
  }
  for (int round = 0; round < kMostRounds && !pids.empty(); ++round) {
    levels.attach(level, pids);
    moved.insert(pids.begin(), pids.end());
    pids.clear();
    for (const pid_t pid : process::all_pids()) {
      const auto stat = moved.contains(pid) ? std::nullopt : process::read_stat(pid);
      if (!stat || !moved.contains(stat->parent) || stat->is_dead() || process::is_infrastructure(*stat, 0))
        continue;
      if (origins.contains(cgroup::Group::of_process(pid).path()) && process::read_uid(pid) == ::getuid())
        pids.push_back(pid);
    }
  }
}

}  // namespace

std::vector<process::Process> find_adoptees(const Run& run, const std::vector<pid_t>& pids) {
  if (pids.empty()) return {};
  const auto in_jobs = processes_in_jobs(run.home());
  std::vector<process::Process> adoptees;
  std::set<pid_t> seen;
  for (const pid_t pid : pids) {
    auto process = process::Process::open(pid);
    if (!process || process->has_exited())
      sys::refuse("there is no process {}; give the pid of one that is running", pid);
    refuse_unless_adoptable(run, *process);
    if (const auto found = in_jobs.find(pid); found != in_jobs.end()) {
      const auto& [holder, task] = found->second;
      if (holder.id == run.state.id && task == kExternId) continue;
      sys::refuse("process {} is already in job {}; a process can be in only one place", pid,
                  sys::quote(holder.job));
    }
    if (seen.insert(pid).second) adoptees.push_back(std::move(*process));
    for (const process::Stat& stat : process::descendants(pid)) {
      if (stat.is_dead() || in_jobs.contains(stat.pid) || process::is_infrastructure(stat, pid) ||
          process::read_uid(stat.pid) != ::getuid())
        continue;
      if (adoptees.size() >= kMostAdoptees)
        sys::refuse("these are more than {} processes; adopt fewer at a time", kMostAdoptees);
      if (auto child = process::Process::open(stat); child && seen.insert(stat.pid).second)
        adoptees.push_back(std::move(*child));
    }
  }
  return adoptees;
}

void adopt(const Context& context, Run& run, const std::vector<process::Process>& adoptees) {
  if (adoptees.empty()) return;
  const cgroup::Group first = cgroup::Group::of_process(adoptees.front().pid());
  const bool can_move = ensure_tree(context, run, {.group = first}) &&
                        std::ranges::all_of(adoptees, [&](const process::Process& process) {
                          // A descendant in a cgroup of its own may be a container, which would lose its
                          // device filter.
                          const cgroup::Group group = cgroup::Group::of_process(process.pid());
                          const bool is_descendant =
                              std::ranges::count(adoptees, process.stat().parent, &process::Process::pid) > 0;
                          return can_take_in(*run.state.tree, group) &&
                                 (!is_descendant || !group ||
                                  group.paths == cgroup::Group::of_process(process.stat().parent).paths);
                        });
  const auto earlier = run.task(kExternId);
  TaskState step = earlier.value_or(TaskState{.id = kExternId,
                                              .kind = Kind::kExtern,
                                              .step = std::string{record::kExternStep},
                                              .since = sys::now(),
                                              .placement = Placement::kUnderTask,
                                              .leaf = first});
  if (!can_move) {
    if (context.settings.require_kernel_limits && limits_of(run.state).memory) {
      sys::refuse(
          "the settings require kernel limits, and process {} can't be moved into the job's cgroup; leave it "
          "out",
          adoptees.front().pid());
    }
    step.placement = Placement::kNoCgroup;
    if (!step.marks) step.marks.emplace();
    for (const process::Process& process : adoptees) step.marks->roots.push_back(process.identity());
    if (!step.kills_around) step.kills_around = cgroup::read_oom_kills({});
  }
  if (can_move && step.cgroup.empty()) make_task_level(run, step);
  run.save(step);

  std::vector<Json> lines;
  if (!earlier) lines.push_back(record::to_line(record::StepStart{.step = step.step}));
  record::Adopt event;
  for (const process::Process& process : adoptees)
    event.processes.push_back({process.pid(), process.stat().name});
  lines.push_back(record::to_line(event));
  if (can_move) {
    Levels levels{run};
    move_with_descendants(levels, step.cgroup, adoptees);
  }
  run.record(lines);
  ring_leader(run);
}

}  // namespace jobhook::job
