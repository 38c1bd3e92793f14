#include "lib/report/fold.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/report/parts.h"
#include "lib/sys/error.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

sys::WallTime time_in(const std::string& text) {
  const auto time = sys::parse_time(text);
  if (!time) sys::fail("{} is not a time", sys::quote(text));
  return *time;
}

// Release 0.2.0 wrote only the words.
sys::WaitKind kind_in_older_record(std::string_view words) {
  using enum sys::WaitKind;
  if (words.starts_with("a file server")) return kFileServer;
  if (words == "a child") return kChild;
  return words == "a timer" ? kTimer : kOther;
}

template <typename Number>
void take_out(std::optional<Number>& whole, const std::optional<Number>& part) {
  if (whole && part) *whole -= std::min(*whole, *part);
}

class NewerFormat : public sys::Refusal {
 public:
  using Refusal::Refusal;
};

}  // namespace

Fold::Fold(RunRecord outline, std::string path, bool keeps_samples)
    : run_{std::move(outline)}, path_{std::move(path)}, keeps_samples_{keeps_samples} {
  run_.last_event_at = run_.started_at;
}

void Fold::add_line(std::string_view line) {
  ++lines_;
  if (sys::trim(line).empty()) return;
  const auto skip = [&] {
    if (damaged_lines_++ == 0) first_damaged_line_ = lines_;
  };
  try {
    add_event(sys::parse_json(line, path_));
  } catch (const NewerFormat&) {
    throw;
  } catch (const sys::Error&) {
    skip();
  } catch (const Json::exception&) {
    skip();
  }
}

template <typename... Events>
void Fold::apply_one_of(const Json& event, sys::WallTime time) {
  // A kind that is not among them is a later version's addition, not damage.
  const auto& kind = event.at("event").get_ref<const std::string&>();
  ((kind == Events::kName ? apply(event.get<Events>(), time) : void()), ...);
}

void Fold::add_event(const Json& event) {
  using namespace record;
  if (const auto format = event.find("format");
      format != event.end() && format->is_number() && *format > kFormat) {
    throw NewerFormat{fmt::format("{} has format {}, and this jobhook reads format {}; use a newer jobhook",
                                  path_, format->dump(), kFormat)};
  }
  const sys::WallTime time = time_in(event.at("time"));
  apply_one_of<JobStart, StepStart, TaskStart, Adopt, OomKill, Update, SegmentMade, UsageSoFar, Samples,
               Processes, Waits, record::History, BeforeStop, WarningSent, Escape, Stop, TaskEnd, Trace,
               JobEnd>(event, time);
  run_.last_event_at = std::max(run_.last_event_at, time);
}

Step& Fold::step(const std::string& name) {
  const auto [at, is_new] = step_at_.emplace(name, run_.steps.size());
  if (is_new) run_.steps.emplace_back().name = name;
  return run_.steps[at->second];
}

TaskRecord& Fold::task(const std::string& step_name, std::optional<int> number) {
  Step& owner = step(step_name);
  if (!number) return owner.adopted ? *owner.adopted : owner.adopted.emplace();
  const auto [at, is_new] = task_at_.emplace(std::pair{step_name, *number}, owner.tasks.size());
  if (is_new) owner.tasks.push_back({.start = {{}, step_name, *number}});
  return owner.tasks[at->second];
}

Level& Fold::level(const std::optional<std::string>& step_name) {
  if (step_name) return step(*step_name);
  return run_;
}

void Fold::apply(const record::JobStart& event, sys::WallTime time) {
  if (event.job.empty() || event.run.empty()) sys::fail("the start names no run");
  if (std::exchange(started_, true)) return;
  run_.job = event.job;
  run_.id = event.run;
  run_.uid = event.uid;
  run_.host = event.host;
  run_.limits = event.limits;
  run_.caps = event.caps;
  run_.flags = event.flags;
  run_.launcher = event.launcher;
  run_.notes_escapes = event.notes_escapes;
  run_.allocated_cpus = event.allocated_cpus;
  run_.allocated_memory = event.allocated_memory;
  run_.fits = event.fits;
  run_.started_at = time;
}

void Fold::apply(const record::StepStart& event, sys::WallTime time) {
  if (!started_steps_.insert(event.step).second && !event.is_renewed) return;
  Step& started = step(event.step);
  if (event.is_renewed) started.limit_changes.push_back({time, started.limits.memory});
  started.limits = event.limits;
  started.caps = event.caps;
  started.flags = event.flags;
  started.launcher = event.launcher;
}

void Fold::apply(const record::TaskStart& event, sys::WallTime time) {
  TaskRecord& started = task(event.step, event.task);
  if (started.started_at) return;
  started.start = event;
  started.started_at = time;
}

void Fold::apply(const record::Adopt& event, sys::WallTime time) {
  TaskRecord& adopted = task(std::string{record::kExternStep}, std::nullopt);
  if (!adopted.started_at) adopted.started_at = time;
  run_.adopted.insert(run_.adopted.end(), event.processes.begin(), event.processes.end());
}

void Fold::apply(const record::OomKill& event, sys::WallTime time) {
  // A sampled limit and the kernel can both kill one process at the same moment.
  const auto is_same = [&](const Kill& last) {
    return event.pid && last.pid == event.pid && last.step == event.step && last.task == event.task &&
           last.killed_by != event.killed_by;
  };
  if (run_.oom_kills.empty() || !is_same(run_.oom_kills.back())) run_.oom_kills.push_back({event, time});
}

void Fold::apply(const record::Update& event, sys::WallTime time) {
  Level& changed = level(event.step);
  changed.limit_changes.push_back({time, std::exchange(changed.limits.memory, event.memory)});
}

void Fold::apply(const record::SegmentMade& event, sys::WallTime /*time*/) {
  if (segment_names_.insert(fmt::format("{} {} {}", event.backend, event.size, event.name)).second)
    run_.segments.push_back(event);
}

void Fold::apply(const record::UsageSoFar& event, sys::WallTime /*time*/) {
  const bool is_task = event.step && (event.task || *event.step == record::kExternStep);
  record::raise(is_task ? task(*event.step, event.task).usage : level(event.step).usage, event.usage);
}

void Fold::apply(const record::Samples& event, sys::WallTime /*time*/) {
  constexpr std::chrono::milliseconds kLongestStretch = std::chrono::years{10};
  const sys::WallTime since = time_in(event.since);
  if (!keeps_samples_) return;
  std::vector<UsagePoint>& samples = task(event.step, event.task).samples;
  for (const auto& [offset, kib, cpu_milliseconds] : event.points) {
    samples.push_back({since + std::chrono::milliseconds{std::min<uint64_t>(offset, kLongestStretch.count())},
                       static_cast<double>(kib) * 1024, static_cast<double>(cpu_milliseconds) / 1000});
  }
}

void Fold::apply(const record::Processes& event, sys::WallTime /*time*/) {
  task(event.step, event.task).processes = event.processes;
}

void Fold::apply(const record::Waits& event, sys::WallTime /*time*/) {
  task(event.step, event.task).waits.push_back(event);
}

void Fold::apply(const record::History& event, sys::WallTime /*time*/) { run_.history = event.peaks; }

void Fold::apply(const record::BeforeStop& event, sys::WallTime /*time*/) {
  auto& seen = task(event.step, event.task).before_stop;
  if (seen) return;
  seen = event;
  for (record::StoppedProcess& process : seen->processes) {
    if (!process.wait && process.waiting_on) process.wait = kind_in_older_record(*process.waiting_on);
  }
}

void Fold::apply(const record::WarningSent& event, sys::WallTime time) {
  run_.sent_warnings.push_back({event, time});
}

void Fold::apply(const record::Escape& event, sys::WallTime /*time*/) { run_.escapes.push_back(event); }

void Fold::apply(const record::Stop& event, sys::WallTime /*time*/) {
  if (event.reason != record::StopReason::kTimeout) return;
  Level& stopped = level(event.step);
  stopped.timed_out = true;
  stopped.time_that_ran_out = stopped.limits.time_seconds;
}

void Fold::apply(const record::TaskEnd& event, sys::WallTime time) {
  TaskRecord& ended = task(event.step, event.task);
  if (ended.end) return;
  ended.end = event;
  ended.end->leftover_count = std::max<uint64_t>(event.leftover_count, event.leftovers.size());
  ended.ended_at = time;
  record::raise(ended.usage, event.usage);
}

void Fold::apply(const record::Trace& event, sys::WallTime /*time*/) { run_.trace = event; }

void Fold::apply(const record::JobEnd& event, sys::WallTime time) {
  if (run_.ended_at) return;
  // The end of a lost job is written when it is noticed, which may be days later.
  run_.ended_at = event.lost ? run_.last_event_at : time;
  run_.lost = event.lost;
  run_.allocation_peak = event.allocation_peak;
  if (!event.complete) run_.warnings.push_back(path_ + " lacks events that could not be written");
  record::raise(run_.usage, event.usage);
}

void Fold::count_nested_tasks_once() {
  std::vector<std::pair<record::CountedIn, record::Usage>> parts;
  for (const Step& each : run_.steps) {
    for (const TaskRecord& nested : each.tasks) {
      const auto& link = nested.start.counted_in;
      if (!link || !task_at_.contains({link->step, link->task})) continue;
      // What a command gains by reaping comes only at the end, and only if it is still there.
      const auto command_ended_at = task(link->step, link->task).ended_at;
      const bool was_reaped = nested.end && (nested.start.container || nested.end->handed_on) &&
                              nested.ended_at <= command_ended_at.value_or(sys::WallTime::max());
      record::Usage part = was_reaped || link->memory ? nested.usage : record::Usage{};
      if (was_reaped && nested.end->handed_on)
        record::raise(part, {.cpu = link->memory ? part.cpu : nested.end->handed_on->cpu,
                             .io = nested.end->handed_on->io});
      parts.emplace_back(*link, part);
    }
  }
  for (const auto& [link, part] : parts) {
    record::Usage& whole = task(link.step, link.task).usage;
    if (link.memory) take_out(whole.memory.byte_seconds, part.memory.byte_seconds);
    if (link.cpu) take_out(whole.cpu.user_seconds, part.cpu.user_seconds);
    if (link.cpu) take_out(whole.cpu.system_seconds, part.cpu.system_seconds);
    if (link.io) take_out(whole.io.read_chars, part.io.read_chars);
    if (link.io) take_out(whole.io.written_chars, part.io.written_chars);
  }
}

RunRecord Fold::finish(bool is_being_written) && {
  if (!run_.ended_at && !is_being_written) {
    run_.ended_at = run_.last_event_at;
    run_.lost = true;
  }
  if (damaged_lines_ == 1) {
    run_.warnings.push_back(
        fmt::format("line {} of {} is damaged and was skipped", first_damaged_line_, path_));
  } else if (damaged_lines_ > 1) {
    run_.warnings.push_back(fmt::format("{} lines of {} are damaged and were skipped; the first is line {}",
                                        damaged_lines_, path_, first_damaged_line_));
  }
  for (Kill& kill : run_.oom_kills) {
    kill.host = run_.host;
    if (!kill.task || !task_at_.contains({kill.step, *kill.task})) continue;
    TaskRecord& victims = task(kill.step, kill.task);
    victims.has_lost_process = true;
    // It may have grown between two samples.
    const auto held = kill.memory ? sys::lesser(kill.memory, kill.limit) : std::nullopt;
    record::raise(victims.usage, {.memory = {held, held}});
  }
  count_nested_tasks_once();
  record::Usage of_steps;
  for (Step& each : run_.steps) {
    record::Usage of_tasks = each.adopted ? each.adopted->usage : record::Usage{};
    std::ranges::sort(each.tasks, {}, [](const TaskRecord& member) { return member.start.task; });
    for (TaskRecord& member : each.tasks) {
      member.host = run_.host;
      member.seen_until =
          std::max(member.started_at.value_or(run_.started_at), run_.ended_at.value_or(sys::wall_time()));
      // A signal that it outlived stopped nothing.
      if (member.end && !member.end->stopped_by) member.before_stop.reset();
      include(of_tasks, member.usage);
    }
    record::raise(each.usage, of_tasks);
    include(of_steps, each.usage);
  }
  record::raise(run_.usage, of_steps);
  assign_parts(run_);
  return std::move(run_);
}

}  // namespace jobhook::report
