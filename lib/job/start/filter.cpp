#include "lib/job/start/filter.h"

#include <unistd.h>

#include <optional>
#include <string>

#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/facts.h"
#include "lib/job/shm/shared_memory.h"
#include "lib/job/start/container.h"
#include "lib/job/start/extern_step.h"
#include "lib/job/start/oom_score.h"
#include "lib/job/start/placement.h"
#include "lib/job/start/tracking_gid.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

SpecFacts inspect_spec(const sys::User& user, const oci::Spec& spec, const FilterCall& call,
                       const std::optional<Launch>& launch) {
  const std::string path = spec.cgroups_path();
  auto [parent, chosen] = parent_for(user, path);
  // One that was made beforehand may have limits of its own.
  if (path.starts_with('/') && cgroup::Cgroup::at(path).exists()) parent = cgroup::Path::at(path);
  SpecFacts facts{engine_facts(spec.annotations(), {}), path, call.uses_systemd, call.has_cgroups,
                  inspect_origin(parent, launch)};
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

}  // namespace

bool filter_spec(const ContextSource& source, oci::Spec& spec, const FilterCall& call) {
  const auto token = spec.annotations().find(config::kReservation);
  if (token != spec.annotations().end() &&
      Admission::is_reserved(StateDir::find(sys::current_user()), token->second))
    return false;
  // It stays where it is, and needs only the hooks by which it holds its pod's job.
  if (pod_facts(spec.annotations()).is_sandbox) return may_hold_job(source, spec.annotations());
  const auto id = call.id ? call.id : container_id_in(spec);
  const auto found = submission_of_container(source, spec.annotations(), id, &spec);
  if (!found) return false;
  const auto& [context, submission] = *found;

  const Host host = inspect_host(context);
  SpecFacts facts = inspect_spec(context.user, spec, call, submission.launch);
  const auto caller = process::Pidfd::open(call.caller);
  Admission admission{context, submission};
  admission.reserve(submission, true, caller ? std::optional{caller->identity()} : std::nullopt);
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
  weigh_alike(run, admission.task(), spec);
  run.save(admission.task());
  spec.annotate(config::kReservation, admission.token());
  if (submission.is_inherited) spec.annotate(std::string{config::kPrefix} + "job", run.state.job);
  admission.commit();
  return true;
}

}  // namespace jobhook::job
