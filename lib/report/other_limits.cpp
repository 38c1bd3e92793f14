#include "lib/report/other_limits.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <utility>

#include "lib/report/asking.h"
#include "lib/report/words.h"
#include "lib/sys/signal_name.h"

namespace jobhook::report {
namespace {

bool has_failed_with(const RunRecord& run, int signal) {
  return std::ranges::any_of(run.tasks(), [&](const TaskRecord* task) {
    return task->failed() && task->end->exit_code == 128 + signal;
  });
}

std::optional<Obstacle> refused_forks(const RunRecord& run) {
  const uint64_t refused = run.usage.refused_forks.value_or(0);
  const auto limit = run.limits.pids;
  const bool was_reached = limit && run.usage.pids_peak >= limit;
  if (refused > 0 && !was_reached && (!limit || run.usage.pids_peak)) {
    return Obstacle{
        fmt::format("A limit on processes that is not the job's refused {}.", counted(refused, "fork")),
        "Start fewer processes and threads, or raise the engine's --pids-limit or the unit's TasksMax.",
        true};
  }
  // The count can go with the container's cgroup before it is read.
  if (refused == 0 && !(was_reached && std::ranges::any_of(run.tasks(), &TaskRecord::failed)))
    return std::nullopt;
  return Obstacle{fmt::format("The job reached its limit of {} processes and threads, which refused {}.",
                              *limit, refused > 0 ? counted(refused, "fork") : "any further forks"),
                  fmt::format("Start fewer processes and threads at once, or {}.",
                              LimitSetting::of_job(run, "pids").raise_to(2 * static_cast<double>(*limit))),
                  true};
}

// A write to a mapping in a full tmpfs is a bus error, and any other is "No space left on device".
std::optional<Obstacle> full_shared_memory(const RunRecord& run) {
  const auto size = run.limits.shm;
  if (!size || run.usage.memory.shm_peak < *size / 20 * 19 ||
      std::ranges::none_of(run.tasks(), &TaskRecord::failed))
    return std::nullopt;
  return Obstacle{"The job's /dev/shm ran out of room.",
                  fmt::format("The job's /dev/shm of {} was full, which is the likely cause of the {}: {}.",
                              size_text(size), has_failed_with(run, SIGBUS) ? "bus error" : "failure",
                              LimitSetting::of_job(run, "shm").raise_to(2 * static_cast<double>(*size))),
                  true};
}

std::optional<Obstacle> bus_error(const RunRecord& run) {
  if (!has_failed_with(run, SIGBUS) || full_shared_memory(run)) return std::nullopt;
  return Obstacle{"A task died of a bus error.",
                  fmt::format("A full /dev/shm often causes a bus error: try a larger {}.",
                              LimitSetting::of_job(run, "shm").name()),
                  true};
}

std::optional<Obstacle> fatal_warning(const RunRecord& run) {
  for (const SentWarning& warning : run.sent_warnings) {
    for (int signal = 1; signal < NSIG; ++signal) {
      if (sys::signal_text(signal) != warning.signal || !has_failed_with(run, signal)) continue;
      return Obstacle{
          fmt::format("A task died of the warning SIG{}.", warning.signal),
          fmt::format("Have every process handle or ignore SIG{}, or take it out of the {}'s warnings.",
                      warning.signal, warning.step ? "step" : "job"),
          true};
    }
  }
  return std::nullopt;
}

std::optional<Obstacle> throttling(const RunRecord& run) {
  if (run.usage.throttled_seconds <= std::max(run.seconds() / 4, 0.5)) return std::nullopt;
  const std::string time = duration_text(run.usage.throttled_seconds);
  // Far below the job's limit, it was a container's own.
  if (const auto cpus = run.limits.cpus;
      cpus && run.cpu_efficiency() > (run.tasks().size() == 1 ? 0.2 : 0.5)) {
    return Obstacle{fmt::format("The job's CPU limit held it back for {}.", time),
                    fmt::format("The job is slowed by its CPU limit: {}.",
                                LimitSetting::of_job(run, "cpus").raise_to(2 * *cpus))};
  }
  return Obstacle{
      fmt::format("A CPU limit held a task back for {}.", time),
      fmt::format("A task is slowed by a CPU limit: raise {}the engine's --cpus or the unit's CPUQuota.",
                  run.limits.cpus ? LimitSetting::of_job(run, "cpus").name() + ", " : "")};
}

}  // namespace

std::vector<Obstacle> obstacles(const RunRecord& run) {
  std::vector<Obstacle> found;
  for (const auto find : {refused_forks, full_shared_memory, bus_error, fatal_warning, throttling}) {
    // Limits apply to each host, and the first to have met one stands for all.
    for (const RunRecord& part : run.hosts()) {
      auto obstacle = find(part);
      if (!obstacle) continue;
      found.push_back(std::move(*obstacle));
      break;
    }
  }
  return found;
}

}  // namespace jobhook::report
