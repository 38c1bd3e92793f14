#include "lib/job/model/admission.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/config/units.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

template <typename T>
void fill(std::optional<T>& value, const std::optional<T>& fallback) {
  if (!value) value = fallback;
}

Limits with_defaults(Limits limits, Limits defaults, const Limits& launchers, Limits caps,
                     std::string_view level) {
  refuse_above_caps(limits, caps, level);
  if (!limits.memory && !defaults.memory && launchers.memory) {
    limits.memory = launchers.memory;
    fill(limits.swap, launchers.swap);
  }
  if (!limits.memory && !defaults.memory && !caps.memory) {
    if (limits.swap) sys::refuse("{0}.swap is on top of a memory limit; give {0}.memory too", level);
    defaults.swap.reset();
  }
  for_each_limit([&](const auto& limit) { fill(limits.*limit.member, defaults.*limit.member); });
  // A job that asks for neither has none, which no cap can better.
  if (!limits.swap) caps.swap.reset();
  if (!limits.shm) caps.shm.reset();
  return tighter(limits, caps);
}

template <typename T>
std::string value_text(T value, Unit unit = Unit::kCount) {
  if constexpr (std::is_arithmetic_v<T>) {
    if (unit == Unit::kSeconds) return fmt::format("{}s", value);
    if (unit != Unit::kCount && unit != Unit::kCpus) return config::size_text(static_cast<uint64_t>(value));
  }
  return sys::to_text(Json(value));
}

template <typename T>
void refuse_if_differs(const std::string& subject, const std::string& key, const std::optional<T>& asked,
                       const std::optional<T>& set, Unit unit = Unit::kCount) {
  if (!asked || asked == set) return;
  sys::refuse("{} is running with {} {}, and this task asks for {}; give the same value, or leave it out",
              subject, key, set ? value_text(*set, unit) : "unset", value_text(*asked, unit));
}

void refuse_other_limits(std::string_view kind, const std::string& name, const LevelState& level,
                         const Limits& asked) {
  Limits set = level.requested;
  set.swap = set.swap.value_or(0);
  // After an update, both the first limit and the one in force will do.
  if (asked.memory != set.memory) set.memory = level.memory;
  for_each_limit([&](const auto& limit) {
    refuse_if_differs(fmt::format("{} {}", kind, sys::quote(name)), fmt::format("{}.{}", kind, limit.key),
                      asked.*limit.member, set.*limit.member, limit.unit);
  });
}

// A default is for those that have the limit that it needs.
std::vector<config::Warning> with_defaults(const std::vector<config::Warning>& asked,
                                           std::vector<config::Warning> defaults, const LevelState& level,
                                           std::string_view kind) {
  const auto obstacle = [&](const config::Warning& warning) -> std::string {
    const auto& time = level.requested.time_seconds;
    if (warning.percent)
      return level.memory ? "" : fmt::format("is a share of a memory limit; give {}.memory too", kind);
    if (!time) return fmt::format("comes before a deadline; give {}.time too", kind);
    return sys::seconds(warning.lead.value()) <= *time
               ? ""
               : fmt::format("is longer than {}.time of {}s; give a shorter lead time", kind, *time);
  };
  for (const config::Warning& warning : asked) {
    if (const std::string cause = obstacle(warning); !cause.empty())
      sys::refuse("{}.warn: {} {}", kind, config::warnings_text({warning}), cause);
  }
  std::erase_if(defaults, [&](const config::Warning& warning) { return !obstacle(warning).empty(); });
  return asked.empty() ? defaults : asked;
}

std::optional<std::string> unless_empty(std::string text) {
  return text.empty() ? std::nullopt : std::optional{std::move(text)};
}

void refuse_other_warnings(const std::string& kind, const std::string& name, const LevelState& level,
                           const std::vector<config::Warning>& asked) {
  refuse_if_differs(kind + " " + sys::quote(name), kind + ".warn", unless_empty(config::warnings_text(asked)),
                    unless_empty(config::warnings_text(level.warnings)));
}

Limits recorded_limits(const LevelState& level) {
  Limits limits = level.requested;
  limits.memory = level.memory;
  limits.swap = level.memory ? std::optional{limits.swap.value_or(0)} : std::nullopt;
  return limits;
}

}  // namespace

void refuse_above_caps(const Limits& asked, const Limits& caps, std::string_view kind) {
  for_each_limit([&](const auto& limit) {
    const auto& value = asked.*limit.member;
    if (const auto& cap = caps.*limit.member; value && cap && *value > *cap) {
      sys::refuse("{}.{} of {} is above the {} that the `limits` setting allows; ask for less", kind,
                  limit.key, value_text(*value, limit.unit), value_text(*cap, limit.unit));
    }
  });
}

void refuse_unless_it_joins(const Submission& submission, const RunState& run) {
  const config::Request& request = submission.request;
  const std::string job = sys::quote(request.job.value());
  if (!submission.may_join)
    sys::refuse(
        "job {} is already running, and annotations may not join it; add \"join\" to the `allow` setting",
        job);
  refuse_other_limits("job", run.job, run, request.job_limits);
  if (request.memory_share && request.memory_share != run.memory_share)
    sys::refuse("job {} is running with another job.memory, and this task asks for {}%; leave it out", job,
                *request.memory_share);
  refuse_if_differs("job " + job, "job.on-oom", request.on_oom,
                    {run.on_oom.value_or(config::OnOom::kContinue)});
  refuse_other_warnings("job", run.job, run, request.job_warnings);
  const auto names = [](const std::vector<std::string>& daemons) {
    return unless_empty(fmt::format("{}", fmt::join(daemons, " ")));
  };
  refuse_if_differs("job " + job, "job.daemons", names(request.daemons), names(run.daemons));
  refuse_if_differs("job " + job, "job.fit", request.fits, {run.fits});
  if (request.shares_ipc && !run.shares_ipc)
    sys::refuse("job {} is running with job.ipc unset, and this task asks for shared; leave it out", job);
}

void refuse_unless_it_joins(const Submission& submission, const std::string& name, const StepState& step) {
  if (step.name != name)
    sys::refuse("the step names {} and {} can't be told apart; choose another", sys::quote(name),
                sys::quote(step.name));
  if (step.is_stopped) {
    sys::refuse("step {} of job {} was stopped by a limit or its owner's exit; use another step",
                sys::quote(name), sys::quote(submission.request.job.value()));
  }
  refuse_other_limits("step", name, step, submission.request.step_limits);
  refuse_other_warnings("step", name, step, submission.request.step_warnings);
}

RunState new_run(const config::Settings& settings, const Submission& submission,
                 const std::function<uint64_t()>& room) {
  const config::Request& request = submission.request;
  config::Request defaults = config::parse_request(settings.defaults);
  RunState run{.job = request.job.value(),
               .founder = submission.kind,
               .syslog = settings.syslog,
               .command_detail = settings.command_detail(),
               .on_oom = request.on_oom ? request.on_oom : defaults.on_oom,
               .shares_ipc = request.shares_ipc ? request.shares_ipc : defaults.shares_ipc,
               .user_memory = settings.user_memory,
               .grace = settings.grace_time()};
  const auto& launch = submission.launch;
  run.caps = config::parse_request(settings.limits).job_limits;
  run.flags = request.job_flags;
  if (!request.job_limits.memory)
    run.memory_share = request.memory_share ? request.memory_share : defaults.memory_share;
  // Like a default, it gives way to a cap.
  if (run.memory_share)
    defaults.job_limits.memory =
        std::max(static_cast<uint64_t>(static_cast<double>(room() >> 20) * *run.memory_share / 100),
                 uint64_t{1})
        << 20;
  run.requested = with_defaults(request.job_limits, defaults.job_limits,
                                launch ? launch->job_limits : Limits{}, run.caps, "job");
  run.allocated_memory = launch ? launch->job_limits.memory : std::nullopt;
  run.memory = sys::lesser(run.requested.memory, run.allocated_memory);
  if (request.fits == true && !run.memory)
    sys::refuse(
        "job.fit has work wait for room in a memory limit, and job {} has none; give job.memory too, as in "
        "--memory 4G",
        sys::quote(run.job));
  run.fits = run.memory && request.fits.value_or(defaults.fits.value_or(false)) &&
             submission.kind != Founder::kScheduler;
  run.warnings = with_defaults(request.job_warnings, defaults.job_warnings, run, "job");
  run.daemons = request.daemons.empty() ? defaults.daemons : request.daemons;
  if (std::ranges::count(request.segments, "sysv", &config::Segment::backend) > 0) run.shares_ipc = true;
  if (!launch) return run;
  const launcher::Job& job = launch->job;
  run.launcher = {job.system,    job.id,    std::nullopt, job.own_name, job.account,
                  job.partition, job.alias, job.cluster,  job.restarts, job.mebibytes_per_cpu};
  run.is_beside_steps = settings.watches_slurm && job.system == "slurm";
  run.allocated_cpus = job.cpus;
  if (job.job_cgroup && submission.kind != Founder::kScheduler)
    run.allocation = {*job.job_cgroup, launch->job_limits.memory};
  return run;
}

StepState new_step(const config::Settings& settings, const Submission& submission, std::string name) {
  const config::Request defaults = config::parse_request(settings.defaults);
  StepState step{.name = std::move(name)};
  const auto& launch = submission.launch;
  const Limits launchers = launch ? launch->step_limits : Limits{};
  step.caps = config::parse_request(settings.limits).step_limits;
  step.flags = submission.request.step_flags;
  step.requested =
      with_defaults(submission.request.step_limits, defaults.step_limits, launchers, step.caps, "step");
  step.memory = tighter(step.requested, tighter(launchers, {.memory = submission.step_ceiling})).memory;
  if (submission.request.step_limits.memory || defaults.step_limits.memory) step.claim = step.memory;
  step.warnings = with_defaults(submission.request.step_warnings, defaults.step_warnings, step, "step");
  if (launch) {
    step.owner = launch->step_owner;
    step.launcher = {.system = launch->job.system, .job = launch->job.id, .step = launch->job.step};
  }
  return step;
}

bool asks_for_other_limits(const config::Request& request, const StepState& step) {
  bool differs = false;
  for_each_limit([&](const auto& limit) {
    const auto& asked = request.step_limits.*limit.member;
    differs = differs || (asked && asked != step.requested.*limit.member);
  });
  return differs;
}

Limits new_tasks_limits(const config::Settings& settings, const Submission& submission) {
  const Limits asked = tighter(submission.request.task_limits, submission.parents_limits);
  return with_defaults(asked, config::parse_request(settings.defaults).task_limits, {},
                       config::parse_request(settings.limits).task_limits, "task");
}

std::optional<uint64_t> claim_of_task(const config::Settings& settings, const Submission& submission,
                                      const Limits& limits) {
  const bool has_default =
      !submission.parents_limits.memory && config::parse_request(settings.defaults).task_limits.memory;
  return submission.request.task_limits.memory || has_default ? limits.memory : std::nullopt;
}

void refuse_unless_it_could_fit(const RunState& run, const StepState& step, std::optional<uint64_t> claim) {
  const auto refuse_above = [&](const char* key, std::optional<uint64_t> bytes, const char* outer,
                                std::optional<uint64_t> room) {
    if (run.fits && room && bytes > room) {
      sys::refuse("{} of {} could never fit in the {} of {}; ask for less, or raise that", key,
                  config::size_text(*bytes), outer, config::size_text(*room));
    }
  };
  refuse_above("step.memory", step.claim, "job.memory", run.memory);
  refuse_above("task.memory", claim, "job.memory", run.memory);
  refuse_above("task.memory", claim, "step.memory", step.claim);
}

uint64_t fitting_limit(const RunState& run) {
  return sys::lesser(job_limits(run).memory, run.user_memory).value_or(0);
}

Limits own_limits(const RunState& run, const StepState& step, const Task& task) {
  if (!task.limits.memory) return {};
  return {.memory = task.limits.memory,
          .swap = sys::lesser(run.requested.swap, step.requested.swap).value_or(0)};
}

Limits own_limits(const LevelState& level) { return cgroup_part(recorded_limits(level)); }

Limits job_limits(const RunState& run) {
  return tighter(own_limits(run), run.tree ? run.tree->copied : Limits{});
}

record::LimitLevel level_of_job_limit(const RunState& run) {
  return job_limits(run).memory == run.memory ? record::LimitLevel::kJob : record::LimitLevel::kOutside;
}

Cap cap_of(const RunState& run, const StepState& step, const Task& task) {
  Cap cap{.limits = {.memory = run.user_memory}, .level = record::LimitLevel::kUser};
  for (const auto& [limits, level] : {std::pair{job_limits(run), level_of_job_limit(run)},
                                      {own_limits(step), record::LimitLevel::kStep},
                                      {own_limits(run, step, task), record::LimitLevel::kTask}}) {
    cap.limits = tighter(cap.limits, limits);
    if (limits.memory && limits.memory == cap.limits.memory) cap.level = level;
  }
  return cap;
}

record::JobStart start_event(const RunState& run, std::string host) {
  return {.job = run.job,
          .run = run.id,
          .uid = run.record.uid,
          .host = std::move(host),
          .limits = recorded_limits(run),
          .launcher = run.launcher,
          .notes_escapes = true,
          .allocated_cpus = run.allocated_cpus,
          .caps = tighter(run.caps, {.memory = run.user_memory}),
          .flags = run.flags,
          .allocated_memory = run.allocated_memory,
          .fits = run.fits};
}

record::StepStart start_event(const StepState& step) {
  return {.step = step.name,
          .limits = recorded_limits(step),
          .launcher = step.launcher,
          .caps = step.caps,
          .flags = step.flags,
          .is_renewed = step.is_renewed};
}

record::TaskStart start_event(const RunState& run, const Task& task, std::optional<std::string> rank,
                              record::TaskNames names) {
  record::TaskStart event{std::move(names), task.step, task.number.value()};
  event.rank = std::move(rank);
  event.pid = task.workload()->init.pid;
  const Placement& placement = task.placement();
  event.is_nested = false;
  event.limits = task.limits;
  if (const auto& launch = task.workload()->launch;
      launch && launch->job.job_cgroup &&
      sys::is_within(task.level.empty() ? placement.origin.path.memory() : task.level,
                     *launch->job.job_cgroup))
    event.within = launch->job.step;
  task.visit(
      [&](const Container& container) {
        event.container = container.id;
        event.is_owner = !task.is_dependent && run.founder != Founder::kHold;
        if (!placement.is<Tracked>())
          event.memory_limit = container.memory_limit;  // Else nothing enforces it.
      },
      [&](const HostCommand& command) {
        event.command = command.program;
        event.is_owner = command.is_owner;
        event.is_nested = task.parent.has_value();
      },
      [&](const WatchedStep& step) {
        event.command = step.program;
        event.pid = step.first_task;
        event.is_owner = true;
        event.watched = {step.launch->job.step_hosts, step.launch->job.asked_by};
      },
      [](const auto&) {});
  event.enforcement["memory"] = placement.is_sampled() ? "sampled" : "kernel";
  if (task.is<WatchedStep>()) event.enforcement["memory"] = run.allocated_memory ? "kernel" : "none";
  for (const std::string_view key : keys_needing_job_cgroup(run.requested))
    event.enforcement.emplace(key, placement.is<InJob>() ? "kernel" : "none");
  if (const auto selector = placement.selector()) {
    if (task.dies_with_init()) event.tracking.emplace_back("pid-namespace");
    if (selector->mount_namespace) event.tracking.emplace_back("mount-namespace");
    if (selector->gid) event.tracking.emplace_back("gid");
  }
  event.tracking.emplace_back(placement.selector() ? "process-tree" : "cgroup");
  return event;
}

std::optional<record::CountedIn> counted_in(const Task& parent, const Task& task, const cgroup::Path& cgroup,
                                            bool is_reaped) {
  record::CountedIn link{.step = parent.step, .task = parent.number.value(), .io = is_reaped};
  if (parent.placement().is_sampled()) {
    link.cpu = is_reaped;
    link.memory = is_reaped && task.is<Container>();  // A command has a watcher above it.
  } else {
    link.cpu = sys::is_within(cgroup.in("cpuacct").value_or(""), parent.level);
    link.memory = sys::is_within(cgroup.memory(), parent.level);
  }
  return link.memory || link.cpu || link.io ? std::optional{link} : std::nullopt;
}

}  // namespace jobhook::job
