#include "lib/job/model/placement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "lib/cgroup/slices.h"
#include "lib/sys/file.h"

namespace jobhook::job {
namespace {

// The cgroup that still shows a kill if the task's own counter goes before it is read. None stands for the
// machine.
cgroup::Path parent_cgroup_of(const Host& host, const Placement& placement) {
  cgroup::Path origin = placement.origin.path.only({"memory"});
  if (placement.is<Tracked>()) return origin;
  if (!host.cgroups.sums_oom_kills) return {};
  // systemd removes a scope as soon as it is empty.
  return origin.parent().memory().ends_with(".scope") ? origin.parent().parent() : origin.parent();
}

}  // namespace

bool is_systemd_path(std::string_view cgroups_path) {
  return !cgroups_path.starts_with('/') && std::ranges::count(cgroups_path, ':') == 2;
}

bool can_redirect(const Host& host, const SpecFacts& facts, const Tree* tree) {
  if (!facts.has_cgroups || facts.engine.computes_cgroup_path ||
      (tree != nullptr && !can_join(*tree, facts.origin)))
    return false;
  const bool is_under_systemd = default_tree(host).manager == cgroup::Manager::kSystemd;
  if (facts.uses_systemd || is_systemd_path(facts.cgroups_path))
    return is_under_systemd && (tree == nullptr || tree->manager == cgroup::Manager::kSystemd);
  // A plain user's runtime fails at a cgroup that it can't write, or can't move a process to from its own.
  if (!host.user.is_root()) {
    return host.cgroups.can_delegate &&
           (is_under_systemd ? sys::is_within(facts.runtimes_cgroup, cgroup::manager_root(host.user))
                             : !host.cgroup_parent.empty());
  }
  // With no path, whoever starts it under limits may mean it to stay there.
  return !facts.cgroups_path.empty() || !left_behind(facts.origin.ancestors, "").lowest;
}

std::string redirected_path(const SpecFacts& facts, const std::string& level, const std::string& name) {
  const std::string& path = facts.cgroups_path;
  if (is_systemd_path(path)) return sys::base_name(level) + path.substr(path.find(':'));
  if (facts.uses_systemd) return fmt::format("{}:jobhook:{}", sys::base_name(level), name);
  const std::string leaf = sys::base_name(path);
  return level + "/" + (leaf.empty() || leaf.starts_with('.') ? "container" : leaf);
}

// Without a pid namespace, the runtime finds the container's processes by their cgroup.
bool can_move(const Host& host, const ContainerFacts& facts, const Tree* tree) {
  return !facts.is_in_level && host.cgroups.moves_by_controller && facts.has_pid_namespace &&
         !facts.engine.computes_cgroup_path && !facts.engine.kills_by_memory_cgroup &&
         (tree == nullptr || can_join(*tree, facts.origin));
}

Placement plan_placement(const Host& host, const ContainerFacts& facts, const std::optional<Tree>& tree) {
  Placement plan{
      .origin = {facts.cgroup, facts.inode, facts.is_in_level || (facts.inode && facts.is_named_after_it)}};
  if (facts.is_in_level) {
    // Where the count of OOM kills is only in the runtime's cgroup, it would go with that.
    plan.row = InJob{.is_lifted = !host.cgroups.sums_oom_kills && facts.engine.removes_cgroup_at_exit};
  } else if (tree && can_move(host, facts, &*tree)) {
    plan.row = Moved{};
  } else if (plan.origin.is_owned) {
    plan.row = OwnCgroup{};
  }
  if (plan.is_sampled()) plan.nearby.parent = parent_cgroup_of(host, plan);
  return plan;
}

Placement plan_placement(const Host& host, cgroup::Path cgroup, const Origin& origin,
                         const std::optional<Tree>& tree) {
  Placement plan{.origin = {std::move(cgroup)}};
  if (tree && can_move_into(host, *tree, origin)) plan.row = InJob{};
  if (plan.is_sampled()) plan.nearby.parent = parent_cgroup_of(host, plan);
  return plan;
}

bool can_lose_oom_count(const Host& host, const Placement& placement) {
  return placement.is_sampled() ||
         (!host.cgroups.sums_oom_kills && placement.origin.inode && !placement.has_left_origin());
}

std::string unenforced_keys(const Limits& limits, const Placement& placement) {
  const auto keys = keys_needing_job_cgroup(limits);
  return placement.is<InJob>() || keys.empty() ? "" : fmt::format("job.{}", fmt::join(keys, " and job."));
}

sys::Problem why_not_in_job(const RunState& run, const EngineFacts* engine) {
  if (engine != nullptr && engine->computes_cgroup_path)
    return {.cause = fmt::format("{}'s containers must stay in its own cgroups", engine->name),
            .remedy = "limit the pod instead"};
  if (run.why_no_tree) return *run.why_no_tree;
  if (engine != nullptr && !run.tree)
    return {.cause = "the container was not started in the job's cgroup",
            .remedy = "use `jobhook precreate` or jobhook-runtime, with a cgroup that this user may write"};
  return {.cause = "it would have to leave a pod's, a scheduler's or a limited cgroup to join the job's",
          .remedy = "start the job from there"};
}

}  // namespace jobhook::job
