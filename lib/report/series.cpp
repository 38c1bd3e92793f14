#include "lib/report/series.h"

#include <cmath>

#include "lib/report/words.h"

namespace jobhook::report {
namespace {

std::vector<const TaskRecord*> sampled_tasks(const Step& step) {
  std::vector<const TaskRecord*> tasks;
  for (const TaskRecord& task : step.tasks) tasks.push_back(&task);
  if (step.adopted) tasks.push_back(&*step.adopted);
  std::erase_if(tasks, [](const TaskRecord* task) { return task->samples.empty(); });
  return tasks;
}

void add_series(Series& sum, const Series& part) {
  for (size_t i = 0; i < kSlices; ++i) {
    sum.bytes[i] += part.bytes[i];
    sum.cpus[i] += part.cpus[i];
  }
}

// Parts that peak at different moments of one slice add up to more than was ever held at once.
void cap_at_peak(Series& series, const Level& level) {
  const auto peak = level.usage.memory.peak;
  if (!peak) return;
  for (double& bytes : series.bytes) bytes = std::min(bytes, static_cast<double>(*peak));
}

// Each sample speaks for the time since the one before.
Series series_of(const TaskRecord& task, const Timeline& line) {
  std::vector<UsagePoint> samples = task.samples;
  std::ranges::stable_sort(samples, {}, &UsagePoint::time);
  Series series;
  UsagePoint last{.time = task.started_at.value_or(samples.front().time)};
  for (const UsagePoint& sample : samples) {
    const double to = line.place_of(sample.time) * kSlices;
    const double from = std::min(line.place_of(last.time) * kSlices, to);
    const double cpu_seconds = std::max(sample.cpu_seconds - last.cpu_seconds, 0.0);
    const size_t first = std::min(static_cast<size_t>(from), kSlices - 1);
    const size_t end = std::max(static_cast<size_t>(std::ceil(to)), first + 1);
    for (size_t i = first; i < end; ++i) {
      const auto left = static_cast<double>(i);
      const double share = to > from ? (std::min(to, left + 1) - std::max(from, left)) / (to - from) : 1;
      series.bytes[i] = std::max(series.bytes[i], sample.bytes);
      series.cpus[i] += cpu_seconds * share * kSlices / line.seconds;
    }
    last = {.time = sample.time, .cpu_seconds = last.cpu_seconds + cpu_seconds};
  }
  return series;
}

}  // namespace

double Timeline::place_of(sys::WallTime time) const {
  return std::clamp(sys::seconds(time - start) / seconds, 0.0, 1.0);
}

Timeline timeline(const RunRecord& run, size_t most_steps) {
  Timeline line{
      .start = run.started_at,
      .seconds = std::max(sys::seconds(run.ended_at.value_or(run.last_event_at) - run.started_at), 0.001),
      .job = {.title = "whole job", .level = &run}};
  std::vector<const Step*> steps;
  for (const Step& step : run.steps) {
    if (!sampled_tasks(step).empty()) steps.push_back(&step);
  }
  const bool lumps = steps.size() > most_steps;
  if (lumps) {
    std::ranges::stable_sort(steps, std::greater{}, [](const Step* step) { return step->usage.memory.peak; });
  }
  Series others{.title = lumps ? counted(steps.size() - most_steps + 1, "other step") : ""};
  for (const Step* step : steps) {
    Series series{.name = step->name, .title = step->title(), .level = step};
    for (const TaskRecord* task : sampled_tasks(*step)) add_series(series, series_of(*task, line));
    cap_at_peak(series, *step);
    add_series(line.job, series);
    if (lumps && line.steps.size() + 1 == most_steps) {
      add_series(others, series);
    } else {
      line.steps.push_back(std::move(series));
    }
  }
  cap_at_peak(others, run);
  cap_at_peak(line.job, run);
  if (lumps) line.steps.push_back(std::move(others));
  return line;
}

}  // namespace jobhook::report
