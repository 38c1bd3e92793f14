#include "lib/job/start/terms.h"

#include "lib/config/units.h"
#include "lib/job/state/levels.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr size_t kRunIdLength = 6;

template <typename T>
void fill(std::optional<T>& option, const std::optional<T>& fallback) {
  if (!option) option = fallback;
}

void fill_step_options(config::StepOptions& options, const config::StepOptions& defaults,
                       const cgroup::Limits& launchers, std::string_view level) {
  fill(options.memory, defaults.memory);
  if (!options.memory && launchers.memory) {
    options.memory = launchers.memory;
    fill(options.swap, launchers.swap);
  }
  if (options.swap && !options.memory)
    sys::refuse("{0}.swap is on top of a memory limit; give {0}.memory too", level);
  if (options.memory) fill(options.swap, defaults.swap);
  fill(options.time, defaults.time);
}

record::Limits recorded_limits(const cgroup::Limits& limits, const config::StepOptions& options) {
  return {.memory = limits.memory,
          .swap = limits.swap,
          .time_seconds = options.time ? std::optional{sys::seconds(*options.time)} : std::nullopt};
}

template <typename T, typename Show>
void refuse_if_differs(const std::string& subject, const std::string& key, const std::optional<T>& asked,
                       const std::optional<T>& set, Show show) {
  if (!asked || asked == set) return;
  sys::refuse("{} is running with {} {}, and this task asks for {}; give the same value, or leave it out",
              subject, key, set ? show(*set) : "unset", show(*asked));
}

void refuse_other_step_terms(const std::string& level, const std::string& name,
                             const config::StepOptions& asked, const config::StepOptions& set,
                             std::optional<uint64_t> memory_in_force) {
  const std::string subject = level + " " + sys::quote(name);
  if (asked.memory != set.memory)
    refuse_if_differs(subject, level + ".memory", asked.memory, memory_in_force, config::size_text);
  refuse_if_differs(subject, level + ".swap", asked.swap, std::optional{set.swap.value_or(0)},
                    config::size_text);
  refuse_if_differs(subject, level + ".time", asked.time, set.time,
                    [](auto time) { return fmt::format("{}s", sys::seconds(time)); });
}

}  // namespace

RunState new_run(const Context& context, const Applicant& applicant) {
  RunState run{.job = applicant.request.job.value(),
               .id = sys::random_id(kRunIdLength),
               .boot_id = sys::boot_id(),
               .syslog = context.settings.syslog,
               .options = applicant.request.job_options,
               .user_memory = context.settings.user_memory,
               .grace = context.settings.grace_time()};
  const config::JobOptions defaults = config::parse_request(context.settings.defaults).job_options;
  fill_step_options(run.options, defaults, applicant.launch ? applicant.launch->job_limits : cgroup::Limits{},
                    "job");
  fill(run.options.pids, defaults.pids);
  fill(run.options.cpus, defaults.cpus);
  fill(run.options.on_oom, defaults.on_oom);
  fill(run.options.shm, defaults.shm);
  fill(run.options.shares_ipc, defaults.shares_ipc);
  if (std::ranges::count(applicant.request.segments, "sysv", &config::Segment::backend) > 0)
    run.options.shares_ipc = true;
  run.memory = run.options.memory;

  if (applicant.launch)
    run.launcher = {.system = applicant.launch->job.system, .job = applicant.launch->job.id};
  run.record.uid = context.user.uid;
  run.record = record::Location::of_new_run(context.records, start_event(run), sys::wall_time());
  return run;
}

StepState new_step(const Context& context, const Applicant& applicant, std::string name) {
  StepState step{.name = std::move(name), .options = applicant.request.step_options};
  const auto& launch = applicant.launch;
  const cgroup::Limits launchers = launch ? launch->step_limits : cgroup::Limits{};
  fill_step_options(step.options, config::parse_request(context.settings.defaults).step_options, launchers,
                    "step");
  const cgroup::Limits ceiling = cgroup::tighter(launchers, {.memory = applicant.step_ceiling});
  step.memory = cgroup::tighter({.memory = step.options.memory}, ceiling).memory;

  if (launch) {
    step.owner = launch->step_owner;
    step.launcher = {.system = launch->job.system, .job = launch->job.id, .step = launch->job.step};
  }
  return step;
}

void refuse_other_terms(const RunState& run, const config::JobOptions& asked) {
  const std::string subject = "job " + sys::quote(run.job);
  const auto as_json = [](auto value) { return sys::to_text(Json(value)); };
  refuse_other_step_terms("job", run.job, asked, run.options, run.memory);
  refuse_if_differs(subject, "job.pids", asked.pids, run.options.pids, as_json);
  refuse_if_differs(subject, "job.cpus", asked.cpus, run.options.cpus, as_json);
  refuse_if_differs(subject, "job.on-oom", asked.on_oom,
                    std::optional{run.options.on_oom.value_or(config::OnOom::kContinue)}, as_json);
  refuse_if_differs(subject, "job.ipc", asked.shares_ipc, run.options.shares_ipc,
                    [](bool) { return std::string{"shared"}; });
  refuse_if_differs(subject, "job.shm", asked.shm, run.options.shm, config::size_text);
}

void refuse_other_terms(const StepState& step, const config::StepOptions& asked) {
  refuse_other_step_terms("step", step.name, asked, step.options, step.memory);
}

record::JobStart start_event(const RunState& run) {
  RunState own = run;
  own.tree.reset();  // A copied limit is not the job's.
  record::Limits limits = recorded_limits(limits_of(own), run.options);
  limits.pids = run.options.pids;
  limits.cpus = run.options.cpus;
  limits.shm = run.options.shm;
  return {.job = run.job,
          .run = run.id,
          .uid = run.record.uid,
          .host = sys::host_name(),
          .limits = limits,
          .launcher = run.launcher};
}

record::StepStart start_event(const StepState& step) {
  return {
      .step = step.name, .limits = recorded_limits(limits_of(step), step.options), .launcher = step.launcher};
}

}  // namespace jobhook::job
