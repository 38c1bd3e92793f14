#include "lib/job/start/filter.h"

#include <unistd.h>

#include <optional>
#include <string>

#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/buildkit.h"
#include "lib/job/engines/facts.h"
#include "lib/job/shm/shared_memory.h"
#include "lib/job/start/container.h"
#include "lib/job/start/extern_step.h"
#include "lib/job/start/oom_score.h"
#include "lib/job/start/placement.h"
#include "lib/job/start/room.h"
#include "lib/job/start/tracking_gid.h"
#include "lib/job/store/escapes.h"
#include "lib/job/store/socket_files.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

SpecFacts inspect_spec(const sys::User& user, const oci::Spec& spec, const FilterCall& call,
                       const std::optional<Launch>& launch) {
  const std::string path = spec.cgroups_path();
  auto [parent, chosen] = parent_for(user, path);
  // One that was made beforehand may have limits of its own.
  if (path.starts_with('/') && cgroup::Cgroup::at(path).exists()) parent = cgroup::Path::at(path);
  SpecFacts facts{engine_facts(spec.annotations(), {}),
                  path,
                  call.uses_systemd,
                  call.has_cgroups,
                  inspect_origin(parent, launch),
                  user.is_root() ? "" : cgroup::Path::own().memory()};
  facts.origin.chosen_parent = chosen;
  return facts;
}

bool may_hold_job(const ContextSource& source, const oci::Annotations& annotations) {
  try {
    return submission_of_container(source, annotations, std::nullopt).has_value();
  } catch (const sys::Refusal&) {
    return false;
  }
}

void join_ipc_namespace(Run& run, oci::Spec& spec) {
  if (!spec.has_namespace("ipc")) {
    sys::refuse(
        "job {} has job.ipc=shared, and this container asks for the host's IPC namespace; leave out "
        "--ipc=host",
        sys::quote(run.state.job));
  }
  spec.join_namespace("ipc", provide_ipc_namespace(run));
  // A runtime may mount it from inside the user namespace, which does not own this IPC namespace.
  // mq_open needs no mount.
  if (spec.has_namespace("user")) spec.remove_mounts_of_type("mqueue");
}

// A container that is given the engine's socket gets the job's in its place, so that what it starts is held
// too.
void give_jobs_socket(const Run& run, const Submission& submission, const std::string& id, oci::Spec& spec) {
  const SocketRoute& route = submission.route.value();
  // The runtime can't reach the socket from a user namespace, and only root can use one that has its own
  // permissions.
  const bool is_usable = !spec.has_namespace("user") && (route.is_cover || spec.runs_as_root());
  for (const auto& [source, destination, is_shared] : spec.binds()) {
    const std::string real = sys::real_path(source);
    const std::string folder = real == "/" ? "" : real;
    if (!sys::is_within(route.engine, folder) || !sys::exists(route.engine)) continue;
    if (is_usable && (!is_shared || folder == route.engine)) {
      spec.bind_file(route.path, destination + route.engine.substr(folder.size()));
    } else {
      record_escape(run, submission.parent.value_or(""), "socket of " + id,
                    {"what container " + id.substr(0, 12) + " asks of its engine",
                     "it has the engine's own socket, in a way in which jobhook can't replace that; mount "
                     "the socket alone, for the host's root"});
    }
  }
}

// One that is in no job must not depend on a job's socket, which a client has taken for the engine's.
bool give_engines_socket(oci::Spec& spec) {
  bool has_changed = false;
  for (const oci::Spec::Bind& bind : spec.binds()) {
    if (!is_jobs_socket(bind.source)) continue;
    spec.bind_file(engine_behind(sys::current_user(), bind.source), bind.destination);
    has_changed = true;
  }
  return has_changed;
}

}  // namespace

bool filter_spec(const ContextSource& source, oci::Spec& spec, const FilterCall& call) {
  const auto token = spec.annotations().find(config::kReservation);
  if (token != spec.annotations().end() &&
      Admission::is_reserved(StateDir::find(sys::current_user()), token->second))
    return false;
  // It stays where it is, and needs only the hooks by which it holds its pod's job.
  if (pod_facts(spec.annotations()).is_sandbox) return may_hold_job(source, spec.annotations());
  const auto id = call.id ? call.id : container_id_in(spec);
  const auto build = take_build_mark(spec);
  const auto found = submission_of_container(source, spec.annotations(), build ? build : id, &spec);
  if (!found) return give_engines_socket(spec) || build;
  const auto& [context, submission] = *found;

  // BuildKit writes systemd's form of a path, and yet has its runtime take that for a directory's name.
  if (build && id && !call.uses_systemd && is_systemd_path(spec.cgroups_path()))
    spec.set_cgroups_path("/docker/buildkit/" + *id);
  const Host host = inspect_host(context);
  SpecFacts facts = inspect_spec(context.user, spec, call, submission.launch);
  const auto caller = process::Pidfd::open(call.caller);
  Admission admission{context, submission};
  admission.reserve(submission, true, caller ? std::optional{caller->identity()} : std::nullopt);
  wait_for_containers_room(admission);
  Run& run = admission.run();
  Reservation& reservation = admission.reservation();
  if (auto& chosen = facts.origin.chosen_parent; chosen && may_leave(run, *chosen)) chosen.reset();
  // Here the user sees a refusal sooner, and nothing has been started yet.
  find_adoptees(run, reservation.extern_pids);
  admission.provide_shared_memory(submission, [&] { return facts.origin; });

  if (can_redirect(host, facts) && ensure_tree(host, run, facts.origin) &&
      can_redirect(host, facts, &*run.state.tree)) {
    make_task_level(run, admission.task());
    spec.set_cgroups_path(
        redirected_path(facts, admission.task().level, id.value_or(reservation.secret.substr(0, 8))));
  } else if (facts.cgroups_path.empty() || !call.has_cgroups) {
    add_tracking_gid(admission, spec);
  }
  // From inside a user namespace of its own, the runtime can't reach into the private state directory.
  if (run.state.shm_dir && !(spec.has_namespace("user") && ::geteuid() == 0)) {
    refuse_volume_at_dev_shm(run, spec);
    spec.bind(run.shm_path(), "/dev/shm");
    reservation.has_shm_dir = true;
  }
  if (run.state.shares_ipc) join_ipc_namespace(run, spec);
  if (submission.route) give_jobs_socket(run, submission, id.value_or(""), spec);
  weigh_alike(run, admission.task(), spec);
  run.save(admission.task());
  spec.annotate(config::kReservation, admission.token());
  if (submission.is_inherited) spec.annotate(std::string{config::kPrefix} + "job", run.state.job);
  admission.commit();
  return true;
}

}  // namespace jobhook::job
