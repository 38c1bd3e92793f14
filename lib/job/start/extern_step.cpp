#include "lib/job/start/extern_step.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/cgroup/counters.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/programs.h"
#include "lib/job/members/extern_step.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/admission.h"
#include "lib/job/trace/tracing.h"
#include "lib/process/tree.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Each has a descriptor until it is adopted.
constexpr size_t kMostAdoptees = 900;

// Which task each of this user's processes is in, by the name of its run and the task's id.
std::map<pid_t, std::pair<RunState, std::string>> processes_in_jobs(const StateDir::Handle& home) {
  std::map<pid_t, std::pair<RunState, std::string>> found;
  for (const std::string& name : home->runs().names()) {
    const auto run = Run::open(home, name);
    if (!run) continue;
    for (const Task& task : run->started_tasks()) {
      for (const process::Stat& stat : process_set_for(*run, task)->list())
        found[stat.pid] = {run->state, task.id};
    }
  }
  return found;
}

void refuse_unless_adoptable(const Run& run, const process::Pidfd& process) {
  const std::string subject =
      fmt::format("process {} ({})", process.pid(), sys::printable(process.stat().name));
  if (process::is_untouchable(process.stat()) || is_infrastructure(process.stat(), 0)) {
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

}  // namespace

std::vector<process::Pidfd> find_adoptees(const Run& run, const std::vector<pid_t>& pids) {
  if (pids.empty()) return {};
  const auto in_jobs = processes_in_jobs(run.home());
  std::vector<process::Pidfd> adoptees;
  std::set<pid_t> seen;
  const auto add = [&](process::Pidfd process) {
    if (!seen.insert(process.pid()).second) return;
    if (adoptees.size() >= kMostAdoptees)
      sys::refuse("these are more than {} processes; adopt fewer at a time", kMostAdoptees);
    adoptees.push_back(std::move(process));
  };
  for (const pid_t pid : pids) {
    auto process = process::Pidfd::open(pid);
    if (!process || process->has_exited())
      sys::refuse("there is no process {}; give the pid of one that is running", pid);
    refuse_unless_adoptable(run, *process);
    if (const auto found = in_jobs.find(pid); found != in_jobs.end()) {
      const auto& [other, task] = found->second;
      if (other.id == run.state.id && task == kExternId) continue;
      sys::refuse("process {} is already in job {}; a process can be in only one place", pid,
                  sys::quote(other.job));
    }
    add(std::move(*process));
    for (const process::Stat& stat : process::descendants(pid)) {
      if (stat.is_dead() || in_jobs.contains(stat.pid) || is_infrastructure(stat, pid) ||
          process::read_uid(stat.pid) != ::getuid())
        continue;
      if (auto child = process::Pidfd::open(stat)) add(std::move(*child));
    }
  }
  return adoptees;
}

std::vector<Adoptee> describe_adoptees(const std::vector<process::Pidfd>& adoptees) {
  std::vector<Adoptee> described;
  described.reserve(adoptees.size());
  for (const process::Pidfd& process : adoptees)
    described.push_back({process.identity(), cgroup::Path::of_process(process.pid())});
  return described;
}

void adopt(const Context& context, Run& run, const std::vector<process::Pidfd>& adoptees) {
  if (adoptees.empty()) return;
  const Host host = inspect_host(context);
  const cgroup::Path first = cgroup::Path::of_process(adoptees.front().pid());
  Task step = extern_step_of(run, first);
  Limits& carried = std::get<ExternStep>(step.role).carried;
  const auto can_be_moved = [&](const process::Pidfd& process) {
    const cgroup::Path cgroup = cgroup::Path::of_process(process.pid());
    const Origin origin = inspect_origin(cgroup);
    // A descendant in a cgroup of its own may be a container, which would lose its device filter.
    const bool is_descendant = std::ranges::count(adoptees, process.stat().parent, &process::Pidfd::pid) > 0;
    // They share one level, so each must bring the same limits.
    return !cgroup || (can_move_into(host, *run.state.tree, origin) &&
                       carried_limits(*run.state.tree, origin) == carried &&
                       (!is_descendant || cgroup == cgroup::Path::of_process(process.stat().parent)));
  };
  bool can_move = ensure_tree(host, run, inspect_origin(first));
  if (can_move && step.level.empty()) carried = carried_limits(*run.state.tree, inspect_origin(first));
  can_move = can_move && std::ranges::all_of(adoptees, can_be_moved) &&
             (!step.level.empty() || make_host_level(run, step, carried));
  if (!can_move && context.settings.require_kernel_limits && job_limits(run.state).memory) {
    sys::refuse(
        "the settings require kernel limits, and process {} can't be moved into the job's cgroup; leave it "
        "out",
        adoptees.front().pid());
  }
  add_to_extern_step(run, step, adoptees, can_move);
}

void adopt_into_job(const Context& context, Run& run, const std::vector<pid_t>& pids) {
  {
    const sys::Lock lock = run.lock();
    if (run.state.is_ending || !run.state.is_recorded) {
      sys::refuse("job {} is starting or ending; hold it open with `jobhook create` to adopt into it",
                  sys::quote(run.state.job));
    }
    adopt(context, run, find_adoptees(run, pids));
  }
  trace_extern_step(context, run);
}

}  // namespace jobhook::job
