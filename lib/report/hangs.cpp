#include "lib/report/hangs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <set>
#include <tuple>

#include "lib/record/tools.h"
#include "lib/report/commands.h"
#include "lib/report/words.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

using record::StoppedProcess;
using sys::WaitKind;

bool is_server(const StoppedProcess& process) {
  return sys::is_among(
      process.name,
      "postgres postmaster mysqld mariadbd mongod redis-server valkey-server memcached etcd nginx "
      "httpd apache2 beam.smp Xvfb ryuk sccache");
}

// These wait by design: a server for requests, and an engine's client for its container.
bool waits_by_design(const StoppedProcess& process) {
  return is_server(process) || sys::is_among(process.name, "docker docker-compose podman");
}

// Room comes and a disk answers in the end, but a file server may never.
bool is_active(const StoppedProcess& process) {
  return process.wait == WaitKind::kRoom || process.state == "R" ||
         (process.state == "D" && process.wait != WaitKind::kFileServer);
}

// A server that has real work to do shows that by its CPU time. This may be a moment's housekeeping.
bool is_at_work(const StoppedProcess& process) {
  return is_active(process) && !(process.state == "R" && is_server(process));
}

bool builds_or_tests(const StoppedProcess& process) {
  using Kind = record::Tool::Kind;
  const std::string command = long_command(process, SIZE_MAX);
  return std::ranges::any_of(sys::split(command), [](std::string_view word) {
    const record::Tool* tool = record::find_tool(word);
    return sys::is_among(word, "test --test build") ||
           (tool != nullptr &&
            sys::has(std::array{Kind::kBuilder, Kind::kCompiler, Kind::kTestRunner}, tool->kind));
  });
}

std::string activity_of(const StoppedProcess& process) {
  const std::string subject =
      quoted_command(process) + (process.argv ? fmt::format(" (pid {})", process.pid) : "");
  if (process.state == "R")
    return fmt::format("{} was running, after {} of CPU time", subject, duration_text(process.cpu_seconds));
  return subject + (process.waiting_on ? " was waiting on " + *process.waiting_on : " was waiting");
}

// A server does its housekeeping whether or not anyone is served.
double idle_seconds(const record::BeforeStop& seen) {
  return std::max(seen.idle_seconds, std::ranges::any_of(seen.processes, is_server) ? seen.quiet_seconds : 0);
}

// Whether it had been waiting for so long that more time is unlikely to have helped.
bool was_idle(const TaskRecord& task) {
  constexpr double kSurelyIdle = 30;
  if (!task.before_stop || task.before_stop->processes.empty() || !task.started_at) return false;
  const auto stopped_at =
      sys::parse_time(task.before_stop->processes.front().last_seen_at).value_or(*task.started_at);
  // A task that a CPU limit or a slow disk holds back uses little CPU time too.
  return idle_seconds(*task.before_stop) >=
             std::min(sys::seconds(stopped_at - *task.started_at) / 2, kSurelyIdle) &&
         std::ranges::none_of(task.before_stop->processes, is_at_work);
}

// What the rest of an idle task waited for, or the busiest processes of any other. The most telling first.
std::vector<StoppedProcess> last_at_work(const TaskRecord& task) {
  if (!task.before_stop) return {};
  std::vector<StoppedProcess> processes = task.before_stop->processes;
  std::set<pid_t> parents;
  std::set<pid_t> parents_of_work;
  for (const StoppedProcess& process : processes) {
    parents.insert(process.parent);
    if (!waits_by_design(process)) parents_of_work.insert(process.parent);
  }
  const bool is_any_active = !was_idle(task) && std::ranges::any_of(processes, is_active);
  std::erase_if(processes, [&](const StoppedProcess& process) {
    return is_any_active
               ? !is_active(process)
               : parents.contains(process.pid) && process.wait.value_or(WaitKind::kChild) == WaitKind::kChild;
  });
  if (!is_any_active && !std::ranges::all_of(processes, waits_by_design))
    std::erase_if(processes, waits_by_design);
  // Of two that have done as little, the later is more likely to be held up by the earlier.
  std::ranges::stable_sort(processes, std::greater{}, [&](const StoppedProcess& process) {
    return std::tuple{process.wait != WaitKind::kTimer, !parents_of_work.contains(process.pid),
                      std::floor(5 * process.cpu_seconds), process.started_at};
  });
  return processes;
}

}  // namespace

bool was_only_serving(const TaskRecord& task) {
  const std::vector<StoppedProcess> processes = last_at_work(task);
  return !processes.empty() && std::ranges::all_of(processes, is_server) && !was_unfinished(task);
}

bool was_unfinished(const TaskRecord& task) {
  return task.before_stop &&
         std::ranges::any_of(task.before_stop->processes, [](const StoppedProcess& process) {
           return is_at_work(process) || builds_or_tests(process);
         });
}

std::optional<StoppedProcess> hung_process(std::span<const Step> steps) {
  std::optional<StoppedProcess> chosen;
  std::tuple<bool, std::optional<sys::WallTime>> best;
  for (const Step& step : steps) {
    for (const TaskRecord& task : step.tasks) {
      if (task.stopped_by() != record::StopReason::kTimeout) continue;
      if (!was_idle(task)) return std::nullopt;
      const std::vector<StoppedProcess> processes = last_at_work(task);
      if (processes.empty()) continue;
      // Services start first.
      const std::tuple rank{!waits_by_design(processes.front()), task.started_at};
      if (!chosen || rank > best) std::tie(chosen, best) = std::tie(processes.front(), rank);
    }
  }
  return chosen;
}

std::optional<std::string> last_activity_text(const TaskRecord& task) {
  constexpr size_t kMostNamed = 3;
  const std::vector<StoppedProcess> processes = last_at_work(task);
  if (processes.empty()) return std::nullopt;
  std::vector<std::string> activities;
  for (const StoppedProcess& process : first_few(processes, kMostNamed))
    activities.push_back(activity_of(process));
  return fmt::format("{}: {}",
                     was_idle(task) ? "had been idle for " + duration_text(idle_seconds(*task.before_stop))
                     : is_active(processes.front()) ? "was still at work"
                                                    : "had lately been at work",
                     listed(activities, processes.size()));
}

}  // namespace jobhook::report
