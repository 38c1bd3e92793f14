#include "lib/job/start/tree.h"

#include "lib/cgroup/slices.h"
#include "lib/job/state/levels.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// The lowest cgroup that a task must not leave on its way to `destination`.
std::optional<std::string> tether(const Origin& origin, const std::string& destination) {
  const cgroup::Confinement confinement = cgroup::left_behind(origin.group, destination);
  auto lowest = confinement.lowest;
  const auto own = origin.group.path().value_or("");
  const bool has_jobs_pids_limit =
      confinement.limits.pids && sys::contains(own, "/jobhook") && sys::contains(own, "task_");
  if ((launcher::is_scheduler_cgroup(own) || has_jobs_pids_limit) && !sys::is_within(destination, own))
    lowest = own;
  if (origin.parent && !sys::is_within(destination, *origin.parent) &&
      origin.parent->size() > lowest.value_or("").size()) {
    lowest = origin.parent;
  }
  return lowest;
}

// Best first: beneath what tethers the task, then at the usual place with its limits copied.
std::vector<Tree> plan_trees(const Context& context, const Origin& origin) {
  Tree usual = default_tree(context);
  if (origin.launch) usual.copied = origin.launch->job_limits;
  const auto held_at = tether(origin, usual.anchor);
  if (!held_at) return {usual};

  std::vector<Tree> plans;
  Tree beneath = usual;
  beneath.anchor = *held_at;
  const bool is_systemds = sys::contains(*held_at, ".slice") && cgroup::systemd_manages_host();
  beneath.manager = is_systemds ? cgroup::Manager::kSystemd : cgroup::Manager::kDirectories;
  const bool is_usable = !is_systemds || (held_at->ends_with(".slice") &&
                                          sys::is_within(*held_at, cgroup::manager_root(context.user)));
  // Another job's tree would be removed with this one still in it.
  if (is_usable && !sys::contains(*held_at, "/jobhook") && !tether(origin, *held_at))
    plans.push_back(beneath);

  usual.copied = cgroup::tighter(usual.copied, cgroup::left_behind(origin.group, usual.anchor).limits);
  usual.copied_from = held_at;
  plans.push_back(usual);
  return plans;
}

void build(Run& run, Tree tree) {
  tree.job = job_path(tree, run.home()->user().uid, run.name());
  run.state.tree = tree;
  run.save();
  const sys::Lock lock = run.home()->lock_shared();
  Levels levels{run};
  try {
    levels.make_job(run.state);
  } catch (const sys::Error&) {
    if (cgroup::Group::at(sys::parent_of(sys::parent_of(tree.job))).exists()) {
      levels.remove(tree.job);
      record::attempt([&] { levels.prune_shared_levels(); });
    }
    throw;
  }
}

}  // namespace

Tree default_tree(const Context& context) {
  std::string parent = context.settings.cgroup_parent;
  // A cgroup's directory names it as plainly as its path does.
  for (const std::string& mount : cgroup::Group::at("").directories()) {
    if (sys::is_within(context.settings.cgroup_parent, mount)) parent.erase(0, mount.size());
  }
  const bool by_systemd = cgroup::systemd_manages_host() && (parent.empty() || parent.ends_with(".slice"));
  const std::string root = by_systemd ? cgroup::manager_root(context.user) : "";
  return {.manager = by_systemd ? cgroup::Manager::kSystemd : cgroup::Manager::kDirectories,
          .anchor = parent.starts_with('/') ? parent : root + cgroup::slice_path(parent)};
}

bool ensure_tree(const Context& context, Run& run, const Origin& origin) {
  auto& tree = run.state.tree;
  if (!run.state.why_no_tree.empty() || (tree && tree->has_limits)) return tree.has_value();
  std::string cause = "no memory cgroup is mounted at /sys/fs/cgroup; mount one";
  const auto plans = tree                          ? std::vector{*tree}
                     : cgroup::Group::own().path() ? plan_trees(context, origin)
                                                   : std::vector<Tree>{};
  for (const Tree& plan : plans) {
    try {
      build(run, plan);
      break;
    } catch (const sys::Error& error) {
      cause = error.what();
      tree.reset();
    }
  }
  if (tree) {
    // Where only these controllers are missing, it is a mistake in the host's set-up, and the start fails.
    if (const cgroup::Limits limits = limits_of(run.state); limits.pids || limits.cpus)
      Levels{run}.make(tree->job, limits);
    tree->has_limits = true;
  } else {
    run.state.why_no_tree = cause;
    if (limits_of(run.state).any() || run.state.user_memory) {
      record::warn("the kernel can't enforce the limits of job {}: {}", sys::quote(run.state.job), cause);
    }
  }
  run.save();
  return tree.has_value();
}

void refuse_if_kernel_limits_required(const Context& context, const std::string& cause) {
  if (context.settings.require_kernel_limits)
    sys::refuse("require_kernel_limits is set, and the kernel can't enforce the job's limits: {}", cause);
}

bool can_join(const Tree& tree, const Origin& origin) {
  if (sys::is_within(origin.group.path().value_or(""), tree.job)) return true;
  const auto held_at = tether(origin, tree.anchor);
  return !held_at || (held_at == tree.copied_from && !origin.parent);
}

bool can_take_in(const Tree& tree, const cgroup::Group& from) {
  if (!can_join(tree, {.group = from})) return false;
  if (!tree.copied_from) return true;
  const bool loses_cpuset =
      cgroup::host_version() == cgroup::Version::kV2 && cgroup::left_behind(from, tree.anchor).has_cpuset;
  return !loses_cpuset && !launcher::is_scheduler_cgroup(from.path().value_or(""));
}

void make_task_level(Run& run, TaskState& task) {
  const Tree& tree = run.state.tree.value();
  const std::string step = step_path(tree, task.step);
  task.cgroup = task.number ? level_path(tree.manager, step, fmt::format("task_{}", *task.number)) : step;
  run.save(task);
  Levels levels{run};
  const auto limits = limits_of(run.step(task.step).value_or(StepState{}));
  if (limits.any()) levels.make(step, limits);
  // systemd makes a slice unasked for the scope that a command is about to get.
  if (task.kind != Kind::kCommand || tree.manager != cgroup::Manager::kSystemd) levels.make(task.cgroup, {});
}

}  // namespace jobhook::job
