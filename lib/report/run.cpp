#include "lib/report/run.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

using record::MemoryUsage;
using record::Pressure;
using record::StopReason;

constexpr std::array kPeaks{&MemoryUsage::peak,         &MemoryUsage::peak_without_cache,
                            &MemoryUsage::virtual_peak, &MemoryUsage::swap_peak,
                            &MemoryUsage::shm_peak,     &MemoryUsage::hugetlb_peak};
constexpr std::array kStalls{&Pressure::cpu_seconds, &Pressure::memory_seconds, &Pressure::io_seconds};

template <typename T>
void add(std::optional<T>& sum, const std::optional<T>& part) {
  if (part) sum = sum.value_or(0) + *part;
}

void add_work(record::Usage& whole, const record::Usage& part) {
  add(whole.memory.byte_seconds, part.memory.byte_seconds);
  add(whole.memory.reread, part.memory.reread);
  add(whole.cpu.user_seconds, part.cpu.user_seconds);
  add(whole.cpu.system_seconds, part.cpu.system_seconds);
  add(whole.io.read_chars, part.io.read_chars);
  add(whole.io.written_chars, part.io.written_chars);
  add(whole.refused_forks, part.refused_forks);
  record::raise(whole.throttled_seconds, part.throttled_seconds);
}

void add_host(Level& whole, const Level& part) {
  add_work(whole.usage, part.usage);
  for (const auto peak : kPeaks) add(whole.usage.memory.*peak, part.usage.memory.*peak);
  for (const auto stall : kStalls) add(whole.usage.pressure.*stall, part.usage.pressure.*stall);
  add(whole.usage.memory.limit_hits, part.usage.memory.limit_hits);
  add(whole.usage.memory.swap_limit_hits, part.usage.memory.swap_limit_hits);
  add(whole.usage.process_peak, part.usage.process_peak);
  add(whole.usage.pids_peak, part.usage.pids_peak);
  include_timeout(whole, part);

  // One host without a limit leaves the whole without one.
  for_each_limit([&](const auto& limit) {
    if (limit.unit == Unit::kSeconds) return;  // The hosts' times run side by side.
    auto& sum = whole.limits.*limit.member;
    if (!(part.limits.*limit.member)) sum.reset();
    if (sum) add(sum, part.limits.*limit.member);
  });
}

template <typename T>
void extend(std::vector<T>& all, const std::vector<T>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

void add_adopted_processes(Step& whole, const Step& part) {
  if (!whole.adopted) {
    whole.adopted = part.adopted;
  } else if (part.adopted && part.adopted->processes) {
    auto& processes = whole.adopted->processes;
    extend(processes ? *processes : processes.emplace(), *part.adopted->processes);
  }
}

Outcome outcome_of(const TaskRecord& task) {
  if (task.stopped_by() == StopReason::kTimeout) return Outcome::kTimeout;
  if (task.stopped_by() == StopReason::kOutOfMemory) return Outcome::kOutOfMemory;
  if (task.part != TaskRecord::Part::kWork) return Outcome::kCompleted;
  if (!task.end) return Outcome::kUnknown;
  if (task.was_cancelled()) return Outcome::kCancelled;
  if (task.end->lost) return Outcome::kLost;
  if (task.failed()) return Outcome::kFailed;
  return task.end->exit_code ? Outcome::kCompleted : Outcome::kUnknown;
}

}  // namespace

std::optional<std::string> TaskRecord::container_title() const {
  constexpr std::string_view kDefaultLibrary = "docker.io/library/";
  if (!start.name || !start.image) return start.name;
  return *start.name + " (" +
         start.image->substr(start.image->starts_with(kDefaultLibrary) ? kDefaultLibrary.size() : 0) + ")";
}

bool TaskRecord::is_sampled() const {
  const auto way = start.enforcement.find("memory");
  return way != start.enforcement.end() && way->second == "sampled";
}

std::optional<double> TaskRecord::seconds() const {
  return started_at && ended_at ? std::optional{sys::seconds(*ended_at - *started_at)} : std::nullopt;
}

bool TaskRecord::was_cancelled() const {
  return end && (end->stopped_by == StopReason::kEnd || end->stopped_by == StopReason::kKill ||
                 end->stopped_by == StopReason::kOwner || end->stopped_by == StopReason::kSignal ||
                 end->stopped_by == StopReason::kScheduler);
}

bool TaskRecord::failed() const {
  return part != Part::kAside && end && !end->stopped_by && end->exit_code.value_or(0) != 0;
}

std::optional<uint64_t> TaskRecord::memory_limit() const {
  return sys::lesser(start.limits.memory, end && end->memory_limit ? end->memory_limit : start.memory_limit);
}

std::optional<uint64_t> TaskRecord::visible_memory_limit() const {
  return sys::lesser(memory_limit(), end ? end->visible_memory_limit : std::nullopt);
}

bool Step::is_numbered() const { return std::ranges::all_of(name, sys::is_digit); }

std::string Step::title() const {
  return is_numbered() && tasks.size() == 1 ? tasks.front().start.name.value_or(name) : name;
}

std::string Step::subject() const { return (title() == name ? "Step " : "Container ") + title(); }

const TaskRecord* Step::watched() const {
  const auto found =
      std::ranges::find_if(tasks, [](const TaskRecord& task) { return task.start.watched.has_value(); });
  return found == tasks.end() ? nullptr : &*found;
}

bool Step::is_script() const { return (name == "batch" || name == "interactive") && watched() != nullptr; }

bool has_outlived_kills(const RunRecord& run) {
  const auto tasks = run.tasks();
  const auto is_work = [](const TaskRecord* task) { return task->part == TaskRecord::Part::kWork; };
  return std::ranges::any_of(tasks, is_work) && std::ranges::all_of(tasks, [&](const TaskRecord* task) {
           return !is_work(task) || (task->end && task->end->exit_code == 0 && !task->end->stopped_by &&
                                     !task->has_lost_process);
         });
}

size_t Step::failed_tasks() const {
  return std::ranges::count_if(tasks, [](const TaskRecord& task) {
    const bool has_failed =
        task.end && (task.end->stopped_by ? !task.was_cancelled() : task.end->exit_code.value_or(0) != 0);
    return has_failed || task.has_lost_process;
  });
}

double Step::seconds() const {
  std::map<std::string, std::vector<std::pair<sys::WallTime, sys::WallTime>>> by_host;
  for (const TaskRecord& task : tasks) {
    if (task.started_at)
      by_host[task.host].emplace_back(*task.started_at, task.ended_at.value_or(task.seen_until));
  }
  sys::Duration longest{};
  for (auto& [host, spans] : by_host) {
    std::ranges::sort(spans);
    sys::Duration sum{};
    sys::WallTime counted_to;
    for (const auto& [start, end] : spans) {
      sum += std::max(end, counted_to) - std::max(start, counted_to);
      counted_to = std::max(end, counted_to);
    }
    longest = std::max(longest, sum);
  }
  return sys::seconds(longest);
}

std::optional<uint64_t> Step::largest_task_peak() const {
  std::optional<uint64_t> largest;
  for (const TaskRecord& task : tasks) {
    const record::MemoryUsage& memory = task.usage.memory;
    record::raise(largest, memory.peak_without_cache ? memory.peak_without_cache : memory.peak);
  }
  return largest;
}

std::vector<const TaskRecord*> RunRecord::tasks() const {
  std::vector<const TaskRecord*> all;
  for (const Step& step : steps) {
    for (const TaskRecord& task : step.tasks) all.push_back(&task);
  }
  return all;
}

std::optional<Outcome> RunRecord::outcome() const {
  if (!ended_at) return std::nullopt;
  if (timed_out || std::ranges::any_of(steps, &Step::timed_out)) return Outcome::kTimeout;
  const auto all = tasks();
  Outcome first = all.empty() || unseen ? Outcome::kUnknown : Outcome::kCompleted;
  if (lost) first = Outcome::kLost;
  if (!oom_kills.empty()) first = Outcome::kOutOfMemory;
  for (const TaskRecord* task : all) first = std::min(first, outcome_of(*task));
  return first;
}

bool RunRecord::oom_kills_complete() const {
  if (!parts.empty()) return !unseen && std::ranges::all_of(parts, &RunRecord::oom_kills_complete);
  const auto watched = [&](const TaskRecord& task) {
    return task.end ? task.end->oom_kills_complete : !ended_at;
  };
  return !lost && !unseen && warnings.empty() && std::ranges::all_of(steps, [&](const Step& step) {
    return std::ranges::all_of(step.tasks, watched) &&
           (!step.adopted || !step.adopted->end || watched(*step.adopted));
  });
}

uint64_t RunRecord::leftover_count() const {
  uint64_t count = 0;
  for (const TaskRecord* task : tasks()) count += task->end ? task->end->leftover_count : 0;
  return count;
}

std::optional<uint64_t> RunRecord::memory_asked() const {
  if (limits.memory) return limits.memory;
  std::vector<std::pair<sys::WallTime, int64_t>> changes;
  const auto add = [&](uint64_t limit, std::span<const TaskRecord> tasks) {
    auto first = sys::WallTime::max();
    auto last = sys::WallTime::min();
    for (const TaskRecord& task : tasks) {
      first = std::min(first, task.started_at.value_or(started_at));
      last = std::max(last, task.ended_at.value_or(sys::WallTime::max() - 1ms) + 1ms);
    }
    const auto bytes = static_cast<int64_t>(std::min(limit, uint64_t{1} << 48));
    if (first < last) changes.insert(changes.end(), {{first, bytes}, {last, -bytes}});
  };
  for (const Step& step : steps) {
    if (step.limits.memory) {
      add(*step.limits.memory, step.tasks);
      continue;
    }
    for (const TaskRecord& task : step.tasks) {
      if (!task.memory_limit()) return std::nullopt;
      add(*task.memory_limit(), {&task, 1});
    }
  }
  return changes.empty() ? std::nullopt : std::optional{highest_sum(std::move(changes))};
}

double RunRecord::seconds() const {
  // One host's start and another's end would differ by the skew of their clocks too.
  double longest = 0;
  for (const RunRecord& part : hosts()) {
    longest = std::max(longest, sys::seconds(part.ended_at.value_or(sys::wall_time()) - part.started_at));
  }
  return longest;
}

std::optional<double> RunRecord::cpus() const {
  return sys::lesser(limits.cpus, std::optional<double>{allocated_cpus});
}

std::optional<double> RunRecord::cpu_efficiency() const {
  const double available = cpus().value_or(0) * seconds();
  const auto used = usage.cpu.seconds();
  return used && available > 0 ? std::optional{*used / available} : std::nullopt;
}

void include(record::Usage& whole, const record::Usage& part) {
  add_work(whole, part);
  for (const auto peak : kPeaks) record::raise(whole.memory.*peak, part.memory.*peak);
  for (const auto stall : kStalls) record::raise(whole.pressure.*stall, part.pressure.*stall);
  record::raise(whole.process_peak, part.process_peak);
  record::raise(whole.pids_peak, part.pids_peak);
}

void include_timeout(Level& whole, const Level& part) {
  whole.timed_out |= part.timed_out;
  record::raise(whole.time_that_ran_out, part.time_that_ran_out);
}

void include_state(RunRecord& whole, const RunRecord& part) {
  whole.last_event_at = std::max(whole.last_event_at, part.last_event_at);
  whole.ended_at = whole.ended_at && part.ended_at ? std::max(whole.ended_at, part.ended_at) : std::nullopt;
  whole.lost |= part.lost;
  whole.notes_escapes &= part.notes_escapes;
  whole.fits |= part.fits;
  if (part.history) whole.history = whole.history.value_or("") + *part.history;
  if (!whole.trace) whole.trace = part.trace;
}

RunRecord merge(std::vector<RunRecord> parts) {
  if (parts.size() == 1) return std::move(parts.front());
  RunRecord whole = parts.front();
  std::map<std::string, size_t> step_at;
  for (const Step& step : whole.steps) step_at.emplace(step.name, step_at.size());
  for (const RunRecord& part : std::span{parts}.subspan(1)) {
    add_host(whole, part);
    whole.started_at = std::min(whole.started_at, part.started_at);
    include_state(whole, part);
    add(whole.allocation_peak, part.allocation_peak);
    add(whole.allocated_cpus, part.allocated_cpus);
    add(whole.allocated_memory, part.allocated_memory);
    extend(whole.oom_kills, part.oom_kills);
    extend(whole.sent_warnings, part.sent_warnings);
    extend(whole.escapes, part.escapes);
    extend(whole.segments, part.segments);
    extend(whole.adopted, part.adopted);
    extend(whole.warnings, part.warnings);
    for (const Step& step : part.steps) {
      const auto [at, is_new] = step_at.emplace(step.name, whole.steps.size());
      if (is_new) {
        whole.steps.push_back(step);
      } else {
        add_host(whole.steps[at->second], step);
        extend(whole.steps[at->second].tasks, step.tasks);
        add_adopted_processes(whole.steps[at->second], step);
      }
    }
  }
  std::ranges::stable_sort(whole.oom_kills, {}, &Kill::time);
  whole.parts = std::move(parts);
  return whole;
}

}  // namespace jobhook::report
