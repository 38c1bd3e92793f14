#include "lib/job/start/container.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/facts.h"
#include "lib/job/engines/names.h"
#include "lib/job/start/admission.h"
#include "lib/job/start/extern_step.h"
#include "lib/job/start/oom_score.h"
#include "lib/job/start/other_users.h"
#include "lib/job/start/placement.h"
#include "lib/job/start/room.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/usage/describe.h"
#include "lib/job/watch/watcher.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/shm/dir.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

process::Pidfd open_init(const oci::State& state) {
  auto init = process::Pidfd::open(state.init_pid());
  if (!init || init->has_exited()) {
    sys::refuse(
        "the container's first process, pid {}, is gone; run this hook at the prestart or createRuntime "
        "stage",
        state.init_pid());
  }
  if (process::is_untouchable(init->stat())) {
    sys::refuse(
        "process {} is the system's or an ancestor of this hook, so it can't be a container's; check what "
        "produced the state",
        init->pid());
  }
  return std::move(*init);
}

// Undoing a start kills init. If init's SIGCHLD were still pending when this hook exits, the two would merge,
// and crun would wait out the hook's timeout.
class InitsExitDelivered {
 public:
  explicit InitsExitDelivered(const process::Pidfd& init) : init_{init} {}
  InitsExitDelivered(const InitsExitDelivered&) = delete;
  InitsExitDelivered& operator=(const InitsExitDelivered&) = delete;
  ~InitsExitDelivered() {
    if (std::uncaught_exceptions() == 0) return;
    record::attempt([&] {
      const auto stat = process::read_stat(init_.pid());
      if (!stat || !stat->is_exiting() || stat->parent != ::getppid()) return;
      sys::wait_until(sys::now() + 1s, [&] {
        return init_.has_exited() && !process::is_pending(stat->parent, std::array{SIGCHLD});
      });
    });
  }

 private:
  const process::Pidfd& init_;
};

std::optional<oci::Spec> spec_if_any(const std::string& bundle) {
  return sys::exists(bundle + "/config.json") ? std::optional{oci::Spec::of_bundle(bundle)} : std::nullopt;
}

std::optional<std::pair<Run, Task>> find_running(const StateDir::Handle& home, const oci::State& state) {
  for (const TaskRef& ref : home ? home->look_up(container_key(state.id)) : std::vector<TaskRef>{}) {
    auto run = Run::open(home, ref.run);
    auto task = run ? run->task(ref.task) : std::nullopt;
    const auto* container = task ? std::get_if<Container>(&task->role) : nullptr;
    // Seen from inside the container, init's pid may mean nothing; its watch lock always tells.
    if (container != nullptr && container->id == state.id && container->bundle == state.bundle &&
        run->is_watched(task->id) && (!container->init.is_local() || run->is_live(*task))) {
      return std::pair{std::move(*run), std::move(*task)};
    }
  }
  return std::nullopt;
}

// An engine that leaves the scheduler's cgroup loses its CPU mask with it.
void keep_to_cpus(pid_t pid, const std::vector<int>& cpus) {
  cpu_set_t mask;
  if (cpus.empty() || ::sched_getaffinity(pid, sizeof mask, &mask) != 0) return;
  cpu_set_t allowed{};
  for (const int cpu : cpus) CPU_SET(cpu, &allowed);
  CPU_AND(&mask, &mask, &allowed);
  if (CPU_COUNT(&mask) == 0)
    sys::refuse("the container's CPUs are none of the scheduler's job's; leave its cpuset out");
  for (const auto& thread : sys::list_directory(process::proc_path(pid, "task"))) {
    ::sched_setaffinity(sys::to_number<pid_t>(thread.name).value_or(pid), sizeof mask, &mask);
  }
}

void attach_shm_dir(const Run& run, Container& container, const std::optional<oci::Spec>& spec) {
  if (!run.state.shm_dir || container.has_shm_dir) return;
  if (!spec)
    sys::refuse("the bundle {} has no config.json, so the container can't get the job's /dev/shm",
                sys::quote(container.bundle));
  refuse_volume_at_dev_shm(run, *spec);
  if (!process::namespace_inode(process::proc_path(container.init.pid, "ns/mnt"))) {
    if (spec->has_hook("createContainer", "create-container")) return;
    sys::refuse(
        "this runtime hides the container from prestart, so it can't get the job's /dev/shm; add `jobhook "
        "create-container` as a createContainer hook");
  }
  if (!spec->makes_namespace("mount"))
    sys::refuse("the container has no mount namespace of its own for the job's /dev/shm; give it one");
  shm::attach_dir(run.shm_path(), container.init.pid, spec->rootfs(container.bundle));
  container.has_shm_dir = true;
}

void start_task(Admission& admission, const oci::State& state, const process::Pidfd& init,
                const std::optional<oci::Spec>& spec) {
  const Context& context = admission.context();
  Run& run = admission.run();
  const Reservation reservation = admission.reservation();
  Container container{{.init = init.identity(), .launch = reservation.launch},
                      state.id,
                      state.bundle,
                      exit_file_of(state.id),
                      reservation.gid,
                      process::is_namespace_init(init.pid()),
                      reservation.has_shm_dir};
  const auto adoptees = find_adoptees(run, reservation.extern_pids);
  auto [names, stop_signal] = describe_container(state.id, state.bundle, state.annotations, spec);
  if (spec) {
    names.argv = recordable_command(run.state.command_detail, spec->arguments(),
                                    {init.pid(), spec->rootfs(state.bundle), spec->working_directory()});
    container.memory_limit = spec->memory_limit();
  }
  container.stop_signal = stop_signal;
  container.adoptees = describe_adoptees(adoptees);
  container.has_ipc_namespace = run.state.has_ipc_namespace || (spec && spec->makes_namespace("ipc"));
  if (container.launch) keep_to_cpus(init.pid(), container.launch->cpus);
  attach_shm_dir(run, container, spec);
  if (run.state.shm_dir && spec) shm::label_dir(run.shm_path(), spec->mount_label());
  container.placement = place_container(admission, container, state.annotations, spec);
  weigh_alike(run, admission.task(), init.pid(), spec);
  const sys::FifoLock watch_lock = admission.claim(container, names);
  // From here on the task is in the record, and a failure ends it as any exit of init would.
  spawn_watcher(run, admission.task(), watch_lock, false);
  if (!adoptees.empty()) {
    const sys::Lock lock = run.lock();
    adopt(context, run, adoptees);
  }
  join_trace(context, run, admission.task(), reservation.trace);
  if (!adoptees.empty()) trace_extern_step(context, run);
  if (container.placement.is_sampled()) run.notify_leader();
  if (context.user.is_root() && !reservation.is_inherited && !run.state.owner &&
      !admission.task().is_dependent)
    tell_other_users(run.state.job, state.id, names.name.value_or(state.id.substr(0, 12)));
}

// A refusal here would show only in the pod's events. Its containers get the same, and theirs is in its
// status.
void hold_for_pod(const ContextSource& source, const oci::State& state) {
  put_back_original_config(state.bundle);
  try {
    const auto found = submission_of_container(source, state.annotations, state.id);
    if (!found || !StateDir::make(found->first.user)->look_up(container_key(state.id)).empty()) return;
    Admission admission{found->first, found->second};
    if (admission.began_run()) admission.run().state.founder = Founder::kHold;
    const sys::FifoLock watch_lock =
        admission.hold_for({state.id, open_init(state).identity()}, state.bundle);
    spawn_watcher(admission.run(), admission.task(), watch_lock, false);
  } catch (const sys::Refusal& refusal) {
    record::warn("{}", refusal.what());
  }
}

}  // namespace

bool put_back_original_config(const std::string& bundle) {
  return ::rename(original_config(bundle).c_str(), (bundle + "/config.json").c_str()) == 0;
}

void refuse_volume_at_dev_shm(const Run& run, const oci::Spec& spec) {
  if (!has_volume_at_dev_shm(spec)) return;
  sys::refuse(
      "this container has a volume at /dev/shm, and job {} has shared memory of its own; take out the "
      "volume, or job.shm and the segments",
      sys::quote(run.state.job));
}

void start_container(const ContextSource& source, const oci::State& state) {
  if (pod_facts(state.annotations).is_sandbox) return hold_for_pod(source, state);
  const auto token = state.annotations.find(config::kReservation);
  const bool is_reserved = token != state.annotations.end();
  const auto found =
      is_reserved ? std::nullopt : submission_of_container(source, state.annotations, state.id);
  if (!is_reserved && !found) return;
  const Context context = is_reserved ? source() : found->first;
  const process::Pidfd init = open_init(state);
  const InitsExitDelivered on_return{init};
  const auto home = StateDir::make(context.user);
  // A hook may be defined twice. An unclaimed reservation rules that out, with no search through all tasks.
  const bool is_unclaimed = is_reserved && Admission::is_reserved(home, token->second);
  if (!is_unclaimed && find_running(home, state)) return;
  const auto spec = spec_if_any(state.bundle);
  if (is_reserved) {
    put_back_original_config(state.bundle);
    Admission admission{context, home, token->second};
    return start_task(admission, state, init, spec);
  }
  const Submission& submission = found->second;
  Admission admission{context, submission, home};
  if (admission.run().state.shares_ipc) {
    sys::refuse(
        "job.ipc=shared, which sysv segments imply, must be set up before the container is made; use "
        "`jobhook precreate` or jobhook-runtime");
  }
  admission.reserve(submission, true, process::own_identity());
  wait_for_containers_room(admission);
  admission.provide_shared_memory(submission, [&] {
    const auto [parent, chosen] = parent_for(context.user, spec ? spec->cgroups_path() : "");
    Origin origin = inspect_origin(parent, submission.launch);
    origin.chosen_parent = chosen;
    return origin;
  });
  start_task(admission, state, init, spec);
}

void join_build_step(const Context& context, const Run& run, const Task& parent, const process::Pidfd& init,
                     const std::string& id) {
  const Submission submission{.request = {.job = run.state.job, .step = parent.step},
                              .is_inherited = true,
                              .only_run = run.name(),
                              .parent = parent.id};
  Admission admission{context, submission};
  admission.reserve(submission, true, process::own_identity());
  Container container{{.init = init.identity()}, id};
  container.has_pid_namespace = container.has_ipc_namespace = true;
  container.placement = place_container(admission, container, {}, std::nullopt);
  const sys::FifoLock watch_lock = admission.claim(container, {.name = id});
  spawn_watcher(admission.run(), admission.task(), watch_lock, false);
  if (container.placement.is_sampled()) run.notify_leader();
}

void complete_start(const sys::User& user, const oci::State& state, HookStage stage) {
  auto found = find_running(StateDir::find(user), state);
  if (!found) return;
  auto& [run, seen] = *found;
  const bool is_inside = stage == HookStage::kCreateContainer;
  const bool needs_shm_dir = run.state.shm_dir && !std::get<Container>(seen.role).has_shm_dir && is_inside;
  const bool needs_namespaces = seen.placement().selector() && !seen.placement().selector()->mount_namespace;
  if (!needs_shm_dir && !needs_namespaces) return;
  const oci::Spec spec = oci::Spec::of_bundle(state.bundle);
  if (needs_shm_dir) shm::attach_dir_here(run.shm_path(), spec.rootfs(state.bundle));

  {
    const sys::Lock lock = run.lock();
    auto task = run.task(seen.id);
    if (!task) return;
    auto& container = std::get<Container>(task->role);
    container.has_shm_dir |= needs_shm_dir;
    if (needs_namespaces) {
      process::Selector& selector = std::get<Tracked>(container.placement.row).selector;
      select_by_namespaces(selector, container,
                           is_inside ? "/proc/self" : fmt::format("/proc/{}", container.init.pid), spec,
                           !is_inside);
      // The watcher can pin the namespace through this process, though not through init.
      if (is_inside && container.init.is_local()) selector.roots.push_back(process::own_identity());
    }
    run.save(*task);
  }
  run.await_refresh({seen.id});
  run.notify_leader();
}

}  // namespace jobhook::job
