#include "lib/job/start/placement.h"

#include <fmt/format.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/cgroup/counters.h"
#include "lib/cgroup/members.h"
#include "lib/cgroup/memory_use.h"
#include "lib/cgroup/slices.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/facts.h"
#include "lib/record/log.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using cgroup::Cgroup;
using cgroup::Path;

ContainerFacts inspect_container(Admission& admission, const Container& container,
                                 const oci::Annotations& annotations, const std::optional<oci::Spec>& spec) {
  const Cgroup cgroup{Path::of_process(container.init.pid)};
  const std::string path = cgroup.path().memory();
  const std::string& level = admission.task().level;
  ContainerFacts facts{.engine = engine_facts(annotations, Callers::of_this_hook()),
                       .cgroup = cgroup.path(),
                       .is_in_level = !level.empty() && sys::is_within(path, level),
                       .is_named_after_it = is_named_after(path, container.id),
                       .has_pid_namespace = container.has_pid_namespace};
  const bool is_alone = facts.is_in_level ||
                        (!sys::is_within(Path::own().memory(), path) && cgroup::read_memory_in_use(cgroup) &&
                         (build_step_in(path) || cgroup::members(cgroup) == std::vector{container.init.pid}));
  if (is_alone) facts.inode = cgroup.inode();
  if (facts.is_in_level) return facts;
  facts.origin =
      inspect_origin((is_alone ? facts.cgroup.parent() : facts.cgroup).only({"memory"}), container.launch);
  const auto chosen = parent_for(admission.context().user, spec ? spec->cgroups_path() : "").second;
  if (chosen && sys::is_within(path, *chosen) && !may_leave(admission.run(), *chosen))
    facts.origin.chosen_parent = chosen;
  // Where a runtime had no cgroup to give, init is where its caller is, and that is not the container's to
  // use.
  std::erase_if(facts.cgroup.paths, [&](const auto& entry) {
    return is_alone && sys::is_within(Path::own().paths.at(entry.first), entry.second);
  });
  return facts;
}

void refuse_unless_enforceable(Admission& admission, const Placement& plan, const EngineFacts* engine) {
  const Run& run = admission.run();
  const std::string unenforced = unenforced_keys(run.state.requested, plan);
  if (!unenforced.empty() ||
      (plan.is_sampled() && cap_of(run.state, run.step_of(admission.task()), admission.task()).limits.memory))
    refuse_if_kernel_limits_required(admission.context(), why_not_in_job(run.state, engine).text());
  if (!unenforced.empty()) {
    record::warn("nothing enforces {} of job {} for task {}: {}", unenforced, sys::quote(run.state.job),
                 admission.task().id, why_not_in_job(run.state, engine).text());
  }
}

void count_parent_kills(const Host& host, Placement& plan) {
  if (!can_lose_oom_count(host, plan)) return;
  plan.nearby.in_parent = cgroup::read_oom_kills(Cgroup{plan.nearby.parent});
  plan.nearby.in_machine = plan.nearby.parent ? cgroup::read_oom_kills({}) : plan.nearby.in_parent;
  if (plan.nearby.in_parent) return;
  plan.nearby.parent = {};
  plan.nearby.in_parent = plan.nearby.in_machine;
}

}  // namespace

std::pair<Path, std::optional<std::string>> parent_for(const sys::User& user,
                                                       const std::string& cgroups_path) {
  const bool by_systemd = is_systemd_path(cgroups_path);
  if (!by_systemd && (!cgroups_path.starts_with('/') || sys::contains(cgroups_path, "..")))
    return {Path::own(), std::nullopt};
  const std::string root = by_systemd ? cgroup::manager_root(user) : "";
  const std::string parent = by_systemd ? cgroup::slice_path(cgroups_path.substr(0, cgroups_path.find(':')))
                                        : sys::parent_of(cgroups_path);
  return {Path::at(root + parent), is_default_parent(parent) ? std::nullopt : std::optional{root + parent}};
}

// A tree that is beneath one pod goes with that pod, so it is no place for another's containers.
bool may_leave(const Run& run, const std::string& chosen_parent) {
  return run.state.tree && is_local_pod(chosen_parent) && !is_local_pod(run.state.tree->base);
}

Placement place_container(Admission& admission, const Container& container,
                          const oci::Annotations& annotations, const std::optional<oci::Spec>& spec) {
  Run& run = admission.run();
  const Host host = inspect_host(admission.context());
  const ContainerFacts facts = inspect_container(admission, container, annotations, spec);
  if (can_move(host, facts)) ensure_tree(host, run, facts.origin);
  Placement plan = plan_placement(host, facts, run.state.tree);
  refuse_unless_enforceable(admission, plan, &facts.engine);

  if (plan.is<Moved>()) make_task_level(run, admission.task());
  if (plan.has_left_origin()) {
    const Cgroup level{Path::at(admission.task().level).only({"memory"})};
    if (plan.origin.inode) cgroup::copy_memory_settings(Cgroup{plan.origin.path.only({"memory"})}, level);
    cgroup::move_into(level, container.init.pid);
  }
  if (plan.is<Tracked>()) {
    process::Selector& selector = std::get<Tracked>(plan.row).selector;
    selector = {.roots = {container.init}, .gid = container.gid};
    select_by_namespaces(selector, container, fmt::format("/proc/{}", container.init.pid), spec, false);
  }
  count_parent_kills(host, plan);
  return plan;
}

Placement place_command(Admission& admission, HostCommand& command) {
  Run& run = admission.run();
  const Host host = inspect_host(admission.context());
  const Origin origin = inspect_origin(Path::own(), admission.reservation().launch);
  ensure_tree(host, run, origin);
  Placement plan = plan_placement(host, Path::own(), origin, run.state.tree);
  if (!plan.is_sampled()) command.carried = carried_limits(*run.state.tree, origin);
  if (!plan.is_sampled() && !make_host_level(run, admission.task(), command.carried))
    plan = plan_placement(host, Path::own(), origin, std::nullopt);
  refuse_unless_enforceable(admission, plan, nullptr);

  if (plan.is_sampled()) {
    plan.row = Tracked{{.roots = {command.init}, .reaper = process::own_identity()}};
  } else {
    std::vector<pid_t> pids{command.init.pid};
    if (command.engine_service) pids.push_back(command.engine_service->pid);
    Levels{run}.attach(admission.task().level, pids);
  }
  count_parent_kills(host, plan);
  return plan;
}

void select_by_namespaces(process::Selector& selector, const Container& container, const std::string& member,
                          const std::optional<oci::Spec>& spec, bool has_pivoted) {
  const auto id_of = [&](const char* link) -> std::optional<process::NamespaceId> {
    const auto pinned = process::PinnedNamespace::open(member + link);
    return pinned ? std::optional{pinned->id()} : std::nullopt;
  };
  if (container.has_pid_namespace && !selector.pid_namespace) selector.pid_namespace = id_of("/ns/pid");
  // One that the container only joined has others in it.
  if (!spec || !spec->makes_namespace("mount") || selector.mount_namespace) return;
  selector.mount_namespace = id_of("/ns/mnt");
  if (selector.mount_namespace && spec->mounts_tmpfs_at("/dev"))
    selector.dev_id =
        process::tmpfs_id(member + "/root" + (has_pivoted ? "" : spec->rootfs(container.bundle)) + "/dev");
}

}  // namespace jobhook::job
