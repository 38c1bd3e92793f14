#include "lib/job/start/submission.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/job/engines/facts.h"
#include "lib/job/engines/programs.h"
#include "lib/job/store/escapes.h"
#include "lib/job/store/foreign_runs.h"
#include "lib/job/store/restarts.h"
#include "lib/job/trace/tracing.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// The task of the `jobhook run` beneath which, or through whose socket, something is started.
using Enclosing = std::optional<std::pair<Run, TaskRef>>;

Enclosing enclosing(const StateDir::Handle& home) {
  if (!home) return std::nullopt;
  for (const process::Stat& ancestor : process::own_ancestors()) {
    if (ancestor.name == kWatcherName) {
      for (const ForeignRun& foreign : foreign_runs(home->root())) {
        if (foreign.is_open_in(ancestor.pid)) foreign.refuse();
      }
    }
    if (ancestor.name != "jobhook" && ancestor.name != kWatcherName) continue;
    // Either of the two may have been killed.
    const process::Identity identity{ancestor.pid, ancestor.start_time};
    for (const TaskRef& ref :
         home->look_up(ancestor.name == kWatcherName ? reaper_key(identity) : command_key(identity))) {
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

Launch describe_launch(launcher::Job job, pid_t member, std::string member_cgroup) {
  Launch launch{.job = std::move(job)};
  if (const auto stat =
          launch.job.step_owner ? process::ancestor_named(member, *launch.job.step_owner) : std::nullopt) {
    if (const auto owner = process::Pidfd::open(*stat)) launch.step_owner = owner->identity();
  }
  // The engine was the step's task itself, and has moved away. slurmstepd is beside the tasks' limits.
  if (launch.step_owner && launch.step_owner->pid == member && member_cgroup.ends_with("/slurm")) {
    member_cgroup = sys::parent_of(member_cgroup) + "/user";
    record::warn("the engine has left Slurm's cgroup, so scancel can't reach it; {}", kToKeepEngineInCgroup);
  }
  if (const auto& top = launch.job.job_cgroup) {
    launch.job_limits = cgroup::read_limits(cgroup::Cgroup::at(*top));
    launch.step_limits = left_behind(cgroup::read_ancestors(cgroup::Path::at(member_cgroup)), *top).limits;
    launch.cpus = cpus_of(member);
  }
  return launch;
}

// A hook has no environment, and a rootless engine may have left its caller's cgroup, so ancestors count too.
std::optional<Launch> detect_launch(const config::Settings& settings, const oci::Spec* spec) {
  std::vector<std::string> systems = settings.detect;
  if (settings.watches_slurm) systems.emplace_back("slurm");
  if (systems.empty()) return std::nullopt;
  std::vector<pid_t> line{::getpid()};
  for (const process::Stat& ancestor : process::own_ancestors()) {
    if (ancestor.pid == 1 || traits_of(ancestor).is_daemon) break;
    line.push_back(ancestor.pid);
  }
  std::vector<std::string> environment;
  for (const pid_t pid : line)
    std::ranges::move(process::read_environment(pid), std::back_inserter(environment));
  const auto cgroup_of = [](pid_t pid) { return cgroup::Path::of_process(pid).memory(); };
  const auto scheduled = std::ranges::find_if(line, launcher::is_scheduler_cgroup, cgroup_of);
  const pid_t member = scheduled == line.end() ? line.front() : *scheduled;
  // `srun --container` gives the step's environment to the container alone.
  if (spec != nullptr && scheduled != line.end())
    std::ranges::move(spec->environment(), std::back_inserter(environment));
  auto job = launcher::detect(systems, environment, cgroup_of(member));
  if (!job) return std::nullopt;
  return describe_launch(std::move(*job), member, cgroup_of(member));
}

Enclosing expecting(const StateDir::Handle& home, const RestartNote& note) {
  auto run = Run::open(home, note.run);
  return run ? Enclosing{std::pair{std::move(*run), TaskRef{note.run, note.expected_by.value()}}}
             : std::nullopt;
}

bool is_in_same_job(const Enclosing& found, const config::Request& request) {
  return found && request.job.value_or(found->first.state.job) == found->first.state.job;
}

void inherit(const Context& context, const Enclosing& found, Submission& submission,
             const oci::Spec* spec = nullptr) {
  config::Request& request = submission.request;
  submission.is_inherited = !request.job;
  if (is_in_same_job(found, request)) {
    const auto& [run, ref] = *found;
    request.job = run.state.job;
    submission.only_run = run.name();
    submission.parent = ref.task;
    const Task parent = run.task(ref.task).value_or(Task{});
    submission.parents_limits = parent.limits;
    submission.parents_deadline = parent.deadline;
    const auto step = run.step(parent.step);
    if (step) submission.step_ceiling = step->memory;
    if (step && !request.step && joins_parents_step(request, *step)) request.step = step->name;
  }
  submission.launch = detect_launch(context.settings, spec);
  if (!request.job && submission.launch) {
    const launcher::Job& job = submission.launch->job;
    request.job = config::parse_name(job.name, job.system + "'s job");
    submission.begins_run = !sys::has(context.settings.detect, job.system);
    if (!request.step && job.step && job.step != record::kExternStep)
      request.step = config::parse_name(*job.step, job.system + "'s step");
  }
  if (!request.rank && submission.launch && submission.launch->job.rank)
    request.rank = config::parse_name(*submission.launch->job.rank, "rank");
  if (!request.job) request.job = config::parse_request(context.settings.defaults).job;
}

void complete_trace_request(const Context& context, config::Request& request) {
  // A site's default must not keep its users' jobs from starting.
  if (request.trace.empty() && context.user.is_root())
    request.trace = config::parse_request(context.settings.defaults).trace;
  check_trace_request(context, request.trace);
}

// It forgets one that no longer holds, so that the hooks after the filter need not decide again.
std::optional<RestartNote> note_that_holds(const StateDir& home, const std::string& id,
                                           const oci::Annotations& annotations) {
  auto note = find_restart_note(home, id);
  if (!note || note->expected_by) return note;
  Restart restart{config::own_keys(annotations).contains("job"), home.runs().has(note->run),
                  note->is_released};
  if (!restart.names_job && !restart.run_exists) restart.starter = starter_of(id, annotations);
  if (still_belongs(restart)) return note;
  home.restarts().remove(id);
  return std::nullopt;
}

// As a service does that was there before the job, and that the job only restarts.
bool stays_outside(const Run& run, const std::string& id, const oci::Spec* spec) {
  if (has_run_in(run, id)) return false;
  if (is_left_outside(run, id)) return true;
  if (spec == nullptr || !has_run_outside(last_start_of(id, *spec), run.state)) return false;
  record::inform("job {}: container {} was running before it, and stays outside", sys::quote(run.state.job),
                 id);
  leave_outside(run, id);
  return true;
}

bool asks_for_limits(const config::Keys& keys) {
  return std::ranges::any_of(keys, [](const auto& entry) {
    const std::string key = "." + entry.first;
    return sys::contains(key, ".job.") || sys::contains(key, ".step.") || sys::contains(key, ".task.");
  });
}

// A pod's name can be twice as long as a job's.
std::string job_named_after(const std::string& pod) {
  constexpr size_t kLongestKept = 100;
  return pod.size() <= kLongestKept
             ? pod
             : fmt::format("{}-{:016x}", pod.substr(0, kLongestKept), sys::stable_hash(pod));
}

void inherit_from_last_start(const RestartNote& note, Submission& submission) {
  if (note.is_refused) {
    sys::refuse("job {} was ended, so its container can't restart; make a new container",
                sys::quote(note.job));
  }
  submission.is_inherited = !submission.request.job;
  submission.request.job = note.job;
  submission.request.step = note.step;
  if (note.needs_run) submission.only_run = note.run;
  submission.parent = note.parent;
  submission.launch = note.launch;
}

}  // namespace

std::optional<std::pair<Context, Submission>> submission_of_container(const ContextSource& source,
                                                                      const oci::Annotations& annotations,
                                                                      const std::optional<std::string>& id,
                                                                      const oci::Spec* spec) {
  const PodFacts pod = pod_facts(annotations);
  config::Keys keys = config::own_keys(annotations);
  const auto home = StateDir::find(sys::current_user());
  auto note = home && id ? note_that_holds(*home, *id, annotations) : std::nullopt;
  Enclosing found = note && note->expected_by ? expecting(home, *note) : enclosing(home);
  if (found && id && !keys.contains("job") && stays_outside(found->first, *id, spec)) {
    if (!note) return std::nullopt;
    found.reset();
  }
  if (note && (found || !note->expected_by)) keys.merge(note->labels);
  const bool is_pods_own = pod.name && !keys.contains("job") && asks_for_limits(keys);
  if (is_pods_own) keys.emplace("job", job_named_after(*pod.name));
  if (pod.kubernetes_namespace)
    keys = config::keys_for_container(std::move(keys), pod.container_name.value_or(""));
  // The kubelet restarts a container by making another, so it is the pod that is refused.
  if (const auto pods = home && pod.sandbox_id ? find_restart_note(*home, *pod.sandbox_id) : std::nullopt;
      pods && pods->is_refused) {
    sys::refuse("job {} {}, so nothing more can start in this pod; make a new pod", sys::quote(pods->job),
                pods->has_timed_out ? "reached its time limit" : "was ended");
  }
  Submission submission{.request = config::parse_request(keys)};
  config::Request& request = submission.request;
  if (const auto& space = pod.kubernetes_namespace; request.job && space)
    request.job = config::parse_name(*space, "the pod's namespace") + "/" + *request.job;

  std::optional<Context> context;
  try {
    context = source();
  } catch (const sys::Error& error) {
    if (!keys.empty() || found) throw;
    record::warn("{}", error.what());
    return std::nullopt;
  }
  // A new run may start the containers of one that was ended, where a restart policy may not.
  const bool is_new_here = is_in_same_job(found, request) && id && !has_run_in(found->first, *id);
  if (note && !note->expected_by && !is_new_here) {
    inherit_from_last_start(*note, submission);
  } else {
    inherit(*context, found, submission, spec);
  }
  if (note && note->run == submission.only_run) submission.route = note->route;
  if (found && !is_in_same_job(found, request))
    record_container_in_other_job(found->first, found->second.task, id.value_or("with no id"), *request.job);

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
  complete_trace_request(*context, request);
  submission.may_join =
      is_pods_own || submission.is_inherited || submission.only_run || context->settings.allows("join");
  return std::pair{std::move(*context), std::move(submission)};
}

Submission submission_of_command(const Context& context, config::Request request) {
  Submission submission{.request = std::move(request), .kind = Founder::kCommand};
  inherit(context, enclosing(StateDir::find(context.user)), submission);
  complete_trace_request(context, submission.request);
  return submission;
}

std::optional<std::string> enclosing_run(const sys::User& user) {
  const Enclosing found = enclosing(StateDir::find(user));
  return found ? std::optional{found->first.name()} : std::nullopt;
}

void note_if_leaving_job(const Context& context, const Submission& submission) {
  const Enclosing found = submission.parent ? std::nullopt : enclosing(StateDir::find(context.user));
  if (found) record_command_in_other_job(found->first, found->second.task, submission.request.job.value());
}

}  // namespace jobhook::job
