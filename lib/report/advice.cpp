#include "lib/report/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lib/report/allocation.h"
#include "lib/report/asking.h"
#include "lib/report/commands.h"
#include "lib/report/hangs.h"
#include "lib/report/memory_advice.h"
#include "lib/report/other_limits.h"
#include "lib/report/waits.h"
#include "lib/report/words.h"

namespace jobhook::report {
namespace {

constexpr size_t kMostAdvice = 8;

void append(Sentences& all, const Sentences& more) { all.insert(all.end(), more.begin(), more.end()); }

// `steps` are those that the limit covers.
std::string after_timeout(const RunRecord& run, const std::string& subject, const Level& level,
                          const LimitSetting& setting, std::span<const Step> steps) {
  const auto limit = level.time_that_ran_out;
  if (const auto hung = hung_process(steps)) {
    if (!run.oom_kills.empty())
      return "More time is unlikely to help: what was left may have been waiting for the process that was "
             "killed.";
    if (!limit)
      return fmt::format("A longer --time is unlikely to help: find out what {} waits for.",
                         quoted_command(*hung));
    return fmt::format("{} was waiting, not working: find out what {} waits for.", subject,
                       quoted_command(*hung));
  }
  if (!limit) return "The job needs more time than Slurm gave it, unless it hung: raise --time.";
  if (const double waited = waits_of(run).seconds; waited > *limit / 10)
    return fmt::format("{} had work waiting for room for {} of its {}: give it more memory, or {}.", subject,
                       duration_text(waited), duration_text(limit), setting.raise_to(2 * *limit));
  return fmt::format("{} needs more than {}, unless it hung: {}.", subject, duration_text(limit),
                     setting.raise_to(2 * *limit));
}

Sentences time_advice(const RunRecord& run) {
  Sentences all;
  if (run.timed_out && (run.limits.time_seconds || is_allocation(run)))
    all.push_back(after_timeout(run, "The job", run, LimitSetting::of_job(run, "time"), run.steps));
  for (const Step& step : run.steps) {
    if (step.time_that_ran_out && step.time_that_ran_out >= step.limits.time_seconds)
      all.push_back(
          after_timeout(run, step.subject(), step, LimitSetting::of_step(run, step, "time"), {&step, 1}));
    if (const auto task = std::ranges::find_if(step.tasks, has_reached_own_time); task != step.tasks.end()) {
      all.push_back(after_timeout(run, "A task of step " + step.name,
                                  {.time_that_ran_out = task->start.limits.time_seconds},
                                  LimitSetting::of_task(run, *task, "time"), {&step, 1}));
    }
  }
  return all;
}

}  // namespace

std::vector<const RunRecord*> neediest_first(const RunRecord& run) {
  std::vector<const RunRecord*> hosts;
  for (const RunRecord& part : run.hosts()) hosts.push_back(&part);
  std::ranges::stable_sort(hosts, std::greater{}, [](const RunRecord* part) {
    return std::tuple{!part->oom_kills.empty(), part->usage.memory.peak,
                      part->usage.memory.peak_without_cache};
  });
  return hosts;
}

Sentences advice(const RunRecord& run) {
  Sentences all;
  // An array's parts are its members, and each of those may have several hosts.
  const RunRecord& neediest_part = *neediest_first(run).front();
  const RunRecord& neediest = *neediest_first(neediest_part).front();
  const std::vector<Obstacle> met = obstacles(run);
  // The cause comes first. A limit that only slowed the job is the cause of nothing but a timeout.
  const auto is_cause = [&](const Obstacle& obstacle) {
    return run.oom_kills.empty() && (obstacle.cut_work_short || run.outcome() == Outcome::kTimeout);
  };
  for (const Obstacle& obstacle : met) {
    if (is_cause(obstacle)) all.push_back(obstacle.remedy);
  }
  // One host may have passed where the job did not.
  const bool is_misleading = neediest.outcome() >= Outcome::kUnknown && run.outcome() < Outcome::kUnknown;
  Sentences on_sizes =
      is_misleading || (run.unseen && run.oom_kills.empty()) ? Sentences{} : memory_advice(neediest);
  on_sizes.resize(std::min(on_sizes.size(), kMostAdvice));
  append(all, on_sizes);
  append(all, advice_on_limits_around(run));
  if (!run.parts.empty() && !on_sizes.empty()) {
    all.push_back(fmt::format("Limits apply to each {}. These figures are from {}, which needed the most.",
                              run.is_array ? "member" : "host", neediest_part.host));
  }
  Sentences on_time = time_advice(run);
  on_time.resize(std::min(on_time.size(), kMostAdvice));
  append(all, on_time);
  for (const Obstacle& obstacle : met) {
    if (!is_cause(obstacle)) all.push_back(obstacle.remedy);
  }
  if (const auto huge = neediest.usage.memory.hugetlb_peak; huge > 0U) {
    all.push_back(fmt::format("It also held {} of huge pages, which no memory figure or limit includes.",
                              size_text(huge)));
  }
  const auto left_some = [](const TaskRecord* task) {
    return task->end && task->end->leftover_count > 0 && !task->end->stopped_by;
  };
  const auto is_jobhooks = [&](const TaskRecord* task) { return left_some(task) && !task->start.watched; };
  if (std::ranges::any_of(run.tasks(), is_jobhooks)) {
    all.push_back(
        fmt::format("Leftovers are killed when their task ends: have the task stop them or wait for them, or "
                    "name those that are meant to stay in {}.",
                    run.has_flags() ? "--job-daemons" : "io.jobhook.job.daemons"));
  } else if (std::ranges::any_of(run.tasks(), left_some)) {
    all.emplace_back("Slurm kills leftovers when their step ends: have the step stop them or wait for them.");
  }
  return without_repeats(std::move(all));
}

}  // namespace jobhook::report
