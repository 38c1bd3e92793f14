#include "lib/job/start/applicant.h"

#include <sched.h>

#include "lib/job/state/restarts.h"
#include "lib/job/trace/tracing.h"
#include "lib/process/spared.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

std::optional<std::string> first_of(const oci::Annotations& annotations,
                                    std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const auto found = annotations.find(key); found != annotations.end()) return found->second;
  }
  return std::nullopt;
}

// Podman marks its pods' infra containers the same way, and those must end with the job that made them.
bool is_kubernetes_sandbox(const oci::Annotations& annotations) {
  return first_of(annotations, {"io.kubernetes.cri.container-type", "io.kubernetes.cri-o.ContainerType"}) ==
             "sandbox" &&
         first_of(annotations, {"io.container.manager"}) != "libpod";
}

std::optional<std::pair<Run, TaskRef>> enclosing(const StateDir::Handle& home) {
  if (!home) return std::nullopt;
  for (const process::Stat& ancestor : process::own_ancestors()) {
    if (ancestor.name != "jobhook") continue;
    for (const TaskRef& ref : home->look_up(command_key(ancestor.pid, ancestor.start_time))) {
      if (auto run = Run::open(home, ref.run)) return std::pair{std::move(*run), ref};
    }
  }
  return std::nullopt;
}

std::vector<int> cpus_of(pid_t pid) {
  cpu_set_t mask;
  std::vector<int> cpus;
  if (::sched_getaffinity(pid, sizeof mask, &mask) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

Launch describe_launch(launcher::Job job, pid_t member, const std::string& member_cgroup) {
  Launch launch{.job = std::move(job)};
  if (const auto stat =
          launch.job.step_owner ? process::ancestor_named(member, *launch.job.step_owner) : std::nullopt) {
    if (const auto owner = process::Process::open(*stat)) launch.step_owner = owner->identity();
  }
  if (const auto& top = launch.job.job_cgroup) {
    launch.job_limits = cgroup::read_limits(cgroup::Group::at(*top));
    launch.step_limits = cgroup::left_behind(cgroup::Group::at(member_cgroup), *top).limits;
    launch.cpus = cpus_of(member);
  }
  return launch;
}

// A hook has no environment, and rootless podman may have left its caller's cgroup, so ancestors count too.
std::optional<Launch> detect_launch(const config::Settings& settings) {
  if (settings.detect.empty()) return std::nullopt;
  std::vector<pid_t> line{::getpid()};
  for (const process::Stat& ancestor : process::own_ancestors()) {
    // A daemon's environment is that of whoever happened to start it.
    if (ancestor.pid == 1 || ancestor.name == "containerd-shim" || process::is_conmon(ancestor)) break;
    line.push_back(ancestor.pid);
  }
  std::vector<std::string> environment;
  for (const pid_t pid : line)
    std::ranges::move(process::read_environment(pid), std::back_inserter(environment));
  const auto cgroup_of = [](pid_t pid) { return cgroup::Group::of_process(pid).path().value_or(""); };
  const auto scheduled = std::ranges::find_if(line, launcher::is_scheduler_cgroup, cgroup_of);
  const pid_t member = scheduled == line.end() ? line.front() : *scheduled;
  auto job = launcher::detect(settings.detect, environment, cgroup_of(member));
  if (!job) return std::nullopt;
  return describe_launch(std::move(*job), member, cgroup_of(member));
}

void inherit(const Context& context, Applicant& applicant) {
  config::Request& request = applicant.request;
  applicant.is_inherited = !request.job;
  if (const auto found = enclosing(StateDir::find(context.user));
      found && request.job.value_or(found->first.state.job) == found->first.state.job) {
    const auto& [run, ref] = *found;
    request.job = run.state.job;
    applicant.only_run = run.name();
    applicant.step_ceiling =
        run.step(run.task(ref.task).value_or(TaskState{}).step).value_or(StepState{}).memory;
  }
  applicant.launch = detect_launch(context.settings);
  if (!request.job && applicant.launch) {
    const launcher::Job& job = applicant.launch->job;
    request.job = config::parse_name(job.name, job.system + "'s job");
    if (!request.step && job.step && job.step != record::kExternStep)
      request.step = config::parse_name(*job.step, job.system + "'s step");
  }
  if (!request.rank && applicant.launch && applicant.launch->job.rank)
    request.rank = config::parse_name(*applicant.launch->job.rank, "rank");
  if (!request.job) request.job = config::parse_request(context.settings.defaults).job;
}

void settle_trace_request(const Context& context, config::Request& request) {
  // A site's default must not keep its users' jobs from starting.
  if (request.trace.empty() && context.user.is_root())
    request.trace = config::parse_request(context.settings.defaults).trace;
  check_trace_request(context, request.trace);
}

void inherit_from_last_start(const RestartNote& note, Applicant& applicant) {
  if (note.is_refused) {
    sys::refuse("job {} was ended, so its container can't restart; make a new container",
                sys::quote(note.job));
  }
  applicant.is_inherited = !applicant.request.job;
  applicant.request.job = note.job;
  applicant.request.step = note.step;
  applicant.only_run = note.run;
  applicant.launch = note.launch;
}

}  // namespace

std::optional<std::pair<Context, Applicant>> apply_for_container(const ContextSource& source,
                                                                 const oci::Annotations& annotations,
                                                                 const std::optional<std::string>& id) {
  if (is_kubernetes_sandbox(annotations)) return std::nullopt;
  config::Keys keys = config::own_keys(annotations);
  Applicant applicant{.request = config::parse_request(keys)};
  config::Request& request = applicant.request;
  const auto space =
      first_of(annotations, {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"});
  if (request.job && space)
    request.job = config::parse_name(*space, "the pod's namespace") + "/" + *request.job;

  std::optional<Context> context;
  try {
    context = source();
  } catch (const sys::Error& error) {
    if (!keys.empty() || enclosing(StateDir::find(sys::current_user()))) throw;
    record::warn("{}", error.what());
    return std::nullopt;
  }
  const auto home = StateDir::find(context->user);
  if (const auto note = home && id ? find_restart_note(*home, *id) : std::nullopt) {
    inherit_from_last_start(*note, applicant);
  } else {
    inherit(*context, applicant);
  }

  if (!request.job) {
    // A step's name alone asks for nothing: the container may be meant to run with a job or without.
    for (const char* harmless : {"step", "rank", "reservation"}) keys.erase(harmless);
    if (keys.empty()) return std::nullopt;
    sys::refuse("{0}{1} needs a job; add the annotation {0}job=NAME", config::kPrefix, keys.begin()->first);
  }
  if (!request.extern_pids.empty() && !context->settings.allows("extern-pids")) {
    sys::refuse("the annotation {}extern-pids is not allowed; add \"extern-pids\" to the `allow` setting",
                config::kPrefix);
  }
  if (!request.trace.empty() && !context->settings.allows("trace"))
    sys::refuse("the annotation {}trace is not allowed; add \"trace\" to the `allow` setting",
                config::kPrefix);
  settle_trace_request(*context, request);
  applicant.may_join = applicant.is_inherited || applicant.only_run || context->settings.allows("join");
  return std::pair{std::move(*context), std::move(applicant)};
}

Applicant apply_for_command(const Context& context, config::Request request) {
  Applicant applicant{.request = std::move(request)};
  inherit(context, applicant);
  settle_trace_request(context, applicant.request);
  return applicant;
}

}  // namespace jobhook::job
