#include "lib/job/cgroups/levels.h"

#include <unistd.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/job/model/admission.h"
#include "lib/launcher/launcher.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using cgroup::Cgroup;

bool is_only_child(const std::string& path) {
  return Cgroup::at(sys::parent_of(path)).children() == std::vector{sys::base_name(path)};
}

void build_tree(Run& run, Tree tree) {
  tree.job = job_path(tree, run.user().uid, run.name());
  run.state.tree = tree;
  run.save();
  const sys::Lock lock = run.home()->lock_shared();
  Levels levels{run};
  try {
    if (run.state.user_memory) levels.make(sys::parent_of(tree.job), {.memory = run.state.user_memory});
    levels.make(tree.job, job_limits(run.state).memory_part());
  } catch (const sys::Error&) {
    if (Cgroup::at(sys::parent_of(sys::parent_of(tree.job))).exists()) {
      levels.remove(tree.job);
      record::attempt([&] { levels.prune_shared_levels(); });
    }
    throw;
  }
}

}  // namespace

Host inspect_host(const Context& context) {
  Host host{cgroup::features(), context.user, context.settings.cgroup_parent};
  // A cgroup's directory names it as plainly as its path does.
  for (const std::string& mount : cgroup::Path::at("").directories()) {
    if (sys::is_within(context.settings.cgroup_parent, mount)) host.cgroup_parent.erase(0, mount.size());
  }
  return host;
}

Origin inspect_origin(const cgroup::Path& cgroup, const std::optional<Launch>& launch) {
  return {.cgroup = cgroup.memory(),
          .ancestors = cgroup::read_ancestors(cgroup),
          .launcher_limits = launch ? launch->job_limits : Limits{}};
}

Cgroup open_origin(const Placement& placement) {
  const Cgroup origin{placement.origin.path};
  return !placement.origin.inode || origin.inode() == placement.origin.inode ? origin : Cgroup{};
}

TaskCgroups::TaskCgroups(const Task& task)
    : level{task.level.empty() ? Cgroup{} : Cgroup::at(task.level)},
      origin{task.placement().origin.inode ? open_origin(task.placement()) : Cgroup{}},
      members{level} {
  std::visit(sys::Overloaded{[](const Tracked&) {}, [&](InJob) { counters = level; },
                             [&](OwnCgroup) { members = counters = origin; },
                             [&](Moved) {
                               cgroup::Path path = level.path().only({"memory"});
                               if (task.placement().origin.is_owned)
                                 path.paths.merge(cgroup::Path{origin.path()}.paths);
                               counters = Cgroup{path};
                             }},
             task.placement().row);
}

Cgroup TaskCgroups::leaf(const Task& task) const {
  if (task.is<Container>()) return task.placement().origin.is_owned ? origin : Cgroup{};
  if (!task.is<HostCommand>() || task.placement().is_sampled()) return {};
  if (!task.level.ends_with(".slice")) return level;
  const auto scopes = level.children();
  return scopes.size() == 1 ? Cgroup{level.path().child(scopes.front())} : Cgroup{};
}

cgroup::Driver& Levels::driver() {
  if (!driver_)
    driver_ = tree_.manager == cgroup::Manager::kSystemd ? cgroup::make_systemd_driver(user_)
                                                         : cgroup::make_directory_driver();
  return *driver_;
}

void Levels::make(const std::string& path, const Limits& limits) {
  driver().make(Cgroup{cgroup::Path::at(path).only(controllers_of(limits))}, limits);
}

void Levels::attach(const std::string& path, const std::vector<pid_t>& pids) {
  // A process stays where it is in the hierarchies that confine it otherwise: devices, cpuset, blkio.
  std::vector<std::string_view> controllers{"cpuacct", "freezer", cgroup::kUnified};
  for_each_limit([&](const auto& limit) { controllers.push_back(limit.controller); });
  cgroup::Path level = cgroup::Path::at(path).only(controllers);
  std::erase_if(level.paths, [&](const auto& entry) {
    const cgroup::Path base{{{entry.first, tree_.base}}};
    return tree_.manager == cgroup::Manager::kDirectories &&
           ::access(base.directories().front().c_str(), W_OK) != 0;
  });
  driver().attach(Cgroup{level}, pids);
}

bool Levels::remove(const std::string& path, const std::vector<std::string>& beneath) {
  bool is_gone = false;
  record::attempt([&] { is_gone = driver().remove(path, beneath); });
  if (!is_gone) record::warn("the cgroup {} is still in use; `jobhook gc` will try again", path);
  return is_gone;
}

void Levels::prune_shared_levels() { driver().prune(sys::parent_of(tree_.job)); }

bool ensure_tree(const Host& host, Run& run, const Origin& origin) {
  auto& tree = run.state.tree;
  if (run.state.why_no_tree || (tree && tree->has_limits)) return tree.has_value();
  sys::Problem problem{.cause = "no memory cgroup is mounted at /sys/fs/cgroup", .remedy = "mount one"};
  std::vector<Tree> plans = tree ? std::vector{*tree} : plan_trees(host, origin);
  if (!cgroup::Path::own().in("memory")) plans.clear();
  for (const Tree& plan : plans) {
    try {
      build_tree(run, plan);
      break;
    } catch (const sys::Error& error) {
      problem = error.problem();
      tree.reset();
    }
  }
  const Limits limits = job_limits(run.state);
  if (tree) {
    // Where only the other controllers are missing, it is a mistake in the host's set-up, and the start
    // fails.
    if (limits != limits.memory_part()) Levels{run}.make(tree->job, limits);
    tree->has_limits = true;
  } else {
    // The usual remedy, a systemd manager, would take containers out of that cgroup.
    if (launcher::is_scheduler_cgroup(origin.cgroup) && host.cgroup_parent.empty())
      problem = {.cause = "it stays in the scheduler's cgroup, whose own limits the kernel holds",
                 .remedy = "ask the scheduler for them"};
    run.state.why_no_tree = problem;
    if ((limits.any() || run.state.user_memory) && !run.state.allocation)
      record::warn("the kernel can't enforce the limits of job {}: {}", sys::quote(run.state.job),
                   problem.text());
  }
  run.save();
  return tree.has_value();
}

void make_task_level(Run& run, Task& task, bool is_for_scope) {
  const Tree& tree = run.state.tree.value();
  task.level = task_path(tree, task.step, task.number);
  run.save(task);
  Levels levels{run};
  const StepState step = run.step_of(task);
  if (const Limits limits = own_limits(step); limits.any()) levels.make(step_path(tree, task.step), limits);
  const Limits own = own_limits(run.state, step, task);
  if (!is_for_scope || tree.manager != cgroup::Manager::kSystemd || own.any()) levels.make(task.level, own);
}

bool make_host_level(Run& run, Task& task, const Limits& carried) {
  make_task_level(run, task, true);
  try {
    Limits limits = carried;
    // These never change, and have their files only once their controllers are handed down.
    if (task.number && run.state.tree->manager == cgroup::Manager::kDirectories)
      limits = tighter(limits, {.pids = job_limits(run.state).pids, .cpus = job_limits(run.state).cpus});
    if (limits.any())
      Levels{run}.make(task.level, tighter(limits, own_limits(run.state, run.step_of(task), task)));
    return true;
  } catch (const sys::Error& error) {
    record::warn("job {}: a process stays in its caller's cgroup, to keep its limits: {}",
                 sys::quote(run.state.job), error.what());
    return false;
  }
}

bool remove_tree(const StateDir& home, const Tree& tree, const std::vector<std::string>& beneath) {
  Levels levels{tree, home.user()};
  const bool by_systemd = tree.manager == cgroup::Manager::kSystemd;
  // It is saved before it is made, so its maker may have died before finding that there is no manager.
  if (by_systemd && !Cgroup::at(sys::parent_of(sys::parent_of(tree.job))).exists()) return true;
  if (!by_systemd && !levels.remove(tree.job, beneath)) return false;
  const sys::Lock lock = home.lock_shared();
  if (by_systemd) {
    // Each request takes systemd long, and stopping a slice stops all beneath it.
    std::string highest = tree.job;
    while (sys::parent_of(highest) != tree.base && is_only_child(highest)) highest = sys::parent_of(highest);
    if (!levels.remove(highest)) return false;
    if (sys::parent_of(highest) == tree.base) return true;
  }
  return record::attempt([&] { levels.prune_shared_levels(); });
}

void refuse_if_kernel_limits_required(const Context& context, const std::string& cause) {
  if (context.settings.require_kernel_limits)
    sys::refuse("require_kernel_limits is set, and the kernel can't enforce the job's limits: {}", cause);
}

}  // namespace jobhook::job
