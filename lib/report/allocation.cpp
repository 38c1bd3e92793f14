#include "lib/report/allocation.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>
#include <vector>

namespace jobhook::report {
namespace {

template <typename T>
void put_first(std::vector<T>& later, std::vector<T>& earlier) {
  later.insert(later.begin(), std::make_move_iterator(earlier.begin()),
               std::make_move_iterator(earlier.end()));
}

void include_earlier(Level& later, const Level& earlier) {
  include(later.usage, earlier.usage);
  for (const auto hits : {&record::MemoryUsage::limit_hits, &record::MemoryUsage::swap_limit_hits}) {
    if (const auto& more = earlier.usage.memory.*hits)
      later.usage.memory.*hits = (later.usage.memory.*hits).value_or(0) + *more;
  }
  include_timeout(later, earlier);
}

// Each run has numbered the step's tasks from 0.
void include_earlier_step(RunRecord& later, Step& step, Step earlier) {
  const int taken = earlier.tasks.empty() ? 0 : earlier.tasks.back().start.task + 1;
  for (TaskRecord& task : step.tasks) task.start.task += taken;
  for (Kill& kill : later.oom_kills) {
    if (kill.step == step.name && kill.task) *kill.task += taken;
  }
  include_earlier(step, earlier);
  if (earlier.watched() != nullptr) step.limits = earlier.limits;
  put_first(step.tasks, earlier.tasks);
  if (!step.adopted) step.adopted = std::move(earlier.adopted);
}

void prepend(RunRecord& later, RunRecord earlier) {
  std::ranges::reverse(earlier.steps);
  for (Step& step : earlier.steps) {
    const auto same = std::ranges::find(later.steps, step.name, &Step::name);
    if (same != later.steps.end()) {
      include_earlier_step(later, *same, std::move(step));
      std::rotate(later.steps.begin(), same, same + 1);
    } else {
      later.steps.insert(later.steps.begin(), std::move(step));
    }
  }
  include_earlier(later, earlier);
  // The allocation's limits are those of a watched run. A command's limits hold only that command.
  if (is_watched(earlier) && later.limits != earlier.limits)
    std::tie(later.limits, later.flags) = std::tie(earlier.limits, earlier.flags);
  later.id = earlier.id;
  later.started_at = earlier.started_at;
  include_state(later, earlier);
  record::raise(later.allocation_peak, earlier.allocation_peak);
  record::raise(later.allocated_cpus, earlier.allocated_cpus);
  record::raise(later.allocated_memory, earlier.allocated_memory);
  put_first(later.oom_kills, earlier.oom_kills);
  put_first(later.sent_warnings, earlier.sent_warnings);
  put_first(later.escapes, earlier.escapes);
  put_first(later.segments, earlier.segments);
  put_first(later.adopted, earlier.adopted);
  put_first(later.warnings, earlier.warnings);
}

const Step* watched_step(const RunRecord& run, const std::optional<std::string>& name) {
  const auto step = std::ranges::find(run.steps, name, &Step::name);
  return step != run.steps.end() && step->watched() != nullptr ? &*step : nullptr;
}

void replace_work(record::Usage& usage, const record::Usage& once) {
  std::tie(usage.cpu, usage.io, usage.memory.byte_seconds, usage.memory.reread) =
      std::tie(once.cpu, once.io, once.memory.byte_seconds, once.memory.reread);
}

// A watched step's figures include those of the tasks in its cgroup, and it sees their kills too.
void count_work_once(RunRecord& run) {
  record::Usage of_job;
  for (Step& step : run.steps) {
    record::Usage of_step = step.adopted ? step.adopted->usage : record::Usage{};
    include(of_job, of_step);
    for (TaskRecord& task : step.tasks) {
      const Step* around = task.start.watched ? nullptr : watched_step(run, task.start.within);
      if (around == nullptr) include(of_job, task.usage);
      if (around != &step) include(of_step, task.usage);
      if (around != nullptr && task.end) task.end->oom_kills_complete = true;
    }
    replace_work(step.usage, of_step);
  }
  replace_work(run.usage, of_job);
}

const TaskRecord* task_of(const RunRecord& run, const Kill& kill) {
  const auto step = std::ranges::find(run.steps, kill.step, &Step::name);
  if (step == run.steps.end()) return nullptr;
  const auto task =
      std::ranges::find(step->tasks, kill.task, [](const TaskRecord& one) { return one.start.task; });
  return task == step->tasks.end() ? nullptr : &*task;
}

// The step's watcher knows the limit and has the kernel's log. The task's knows whose process it was.
void count_kills_once(RunRecord& run) {
  std::vector<Kill> of_steps;
  std::vector<Kill> kills;
  for (Kill& kill : run.oom_kills) {
    const TaskRecord* task = task_of(run, kill);
    (task != nullptr && task->start.watched ? of_steps : kills).push_back(std::move(kill));
  }
  for (Kill& kill : kills) {
    const TaskRecord* task = task_of(run, kill);
    const auto twin = std::ranges::find_if(of_steps, [&](const Kill& seen) {
      return task != nullptr && seen.step == task->start.within &&
             kill.killed_by == record::Killer::kKernel && std::chrono::abs(seen.time - kill.time) < 5s &&
             (!seen.pid || !kill.pid || seen.name == kill.name);
    });
    if (twin == of_steps.end()) continue;
    const bool is_own_limit = kill.limit_level > record::LimitLevel::kOutside && kill.limit < twin->limit;
    if (!is_own_limit && (twin->argv || !kill.argv)) {
      std::tie(twin->step, twin->task) = std::tie(kill.step, kill.task);
      kill = *twin;
    }
    of_steps.erase(twin);
  }
  put_first(kills, of_steps);
  std::ranges::stable_sort(kills, {}, &Kill::time);
  run.oom_kills = std::move(kills);
  for (Step& step : run.steps) {
    for (TaskRecord& task : step.tasks) {
      task.has_lost_process =
          task.has_lost_process && std::ranges::any_of(run.oom_kills, [&](const Kill& kill) {
            return kill.step == step.name && kill.task == task.start.task;
          });
    }
  }
}

// With records that the nodes do not share, or a node that has no plugin.
std::optional<std::string> missing_step(const RunRecord& run) {
  std::set<uint64_t> numbers;
  for (const Step& step : run.steps) {
    if (step.watched() == nullptr) continue;
    if (auto sentence = missing_host(step)) return sentence;
    if (const auto number = sys::to_number<uint64_t>(step.name)) numbers.insert(*number);
  }
  for (uint64_t number = 0; number < numbers.size(); ++number) {
    if (!numbers.contains(number)) return fmt::format("Step {} left no record here, if it ran.", number);
  }
  return std::nullopt;
}

void defer_to_script(RunRecord& run) {
  for (RunRecord& part : run.parts) defer_to_script(part);
  for (Step& step : run.steps) {
    for (TaskRecord& task : step.tasks) {
      if (task.part == TaskRecord::Part::kWork && !(task.start.watched && step.is_script()))
        task.part = TaskRecord::Part::kHelper;
    }
  }
}

void rename_host(RunRecord& run, const std::string& name) {
  run.host = name;
  for (Kill& kill : run.oom_kills) kill.host = name;
  for (Step& step : run.steps) {
    for (TaskRecord& task : step.tasks) task.host = name;
  }
}

}  // namespace

bool is_allocation(const RunRecord& run) {
  return run.is_under_slurm() && run.job == std::string{kSlurmPrefix} + run.launcher.value().job;
}

bool is_watched(const RunRecord& run) {
  return std::ranges::any_of(run.steps, [](const Step& step) { return step.watched() != nullptr; });
}

bool is_slurms_limit(const RunRecord& run, std::optional<uint64_t> limit) {
  return limit && run.is_under_slurm() &&
         (limit == run.allocated_memory ||
          std::ranges::count(run.parts, limit, &RunRecord::allocated_memory) > 0);
}

bool is_same_try(const record::Launcher& one, const record::Launcher& other) {
  const auto agree = [](const auto& first, const auto& second) {
    return !first || !second || first == second;
  };
  return one.system == other.system && one.job == other.job && agree(one.cluster, other.cluster) &&
         agree(one.restarts, other.restarts);
}

RunRecord combine(std::vector<RunRecord> runs) {
  RunRecord whole = std::move(runs.front());
  for (RunRecord& earlier : std::span{runs}.subspan(1)) prepend(whole, std::move(earlier));
  if (runs.size() == 1 || !is_watched(whole)) return whole;
  count_work_once(whole);
  count_kills_once(whole);
  // The watched steps decide the outcome, and not the commands and containers in them.
  for (Step& step : whole.steps) {
    for (TaskRecord& task : step.tasks) {
      if (!task.start.watched && task.part == TaskRecord::Part::kWork) task.part = TaskRecord::Part::kHelper;
    }
  }
  return whole;
}

void forget_sruns(RunRecord& run) {
  for (RunRecord& part : run.parts) forget_sruns(part);
  std::erase_if(run.escapes,
                [](const record::Escape& escape) { return escape.kind == record::Escape::kSrun; });
}

void complete_allocation(RunRecord& run) {
  if (!is_watched(run)) {
    run.unseen =
        "jobhook saw only its own containers and commands, and not the Slurm job's other steps or its end; "
        "`jobhook install slurm` lets it see those.";
  } else {
    if (run.ended_at) run.unseen = missing_step(run);
    forget_sruns(run);
    if (std::ranges::any_of(run.steps, &Step::is_script)) defer_to_script(run);
  }
}

std::optional<std::string> missing_host(const Step& step) {
  const auto hosts = step.watched()->start.watched.value().hosts;
  const auto seen = std::ranges::count_if(
      step.tasks, [](const TaskRecord& task) { return task.start.watched.has_value(); });
  if (hosts <= static_cast<uint64_t>(seen)) return std::nullopt;
  return fmt::format("Step {} ran on {} nodes, and only {} of them left a record here.", step.name,
                     hosts.value(), seen);
}

RunRecord sum_up_array(const std::string& id, std::vector<RunRecord> members) {
  std::ranges::sort(members, {}, [](const RunRecord& member) { return member.launcher->array_index(); });
  const auto unseen =
      std::ranges::find_if(members, [](const RunRecord& member) { return member.unseen.has_value(); });
  const auto first_unseen = unseen == members.end() ? std::nullopt : unseen->unseen;
  RunRecord array = merge(std::move(members));
  array.job = std::string{kSlurmPrefix} + id;
  array.launcher->job = id;
  array.launcher->alias.reset();
  array.is_array = true;
  array.unseen = first_unseen;
  array.allocated_cpus = array.allocation_peak = std::nullopt;
  const auto take_largest = [&](Level& whole, const auto& level_in) {
    whole.usage = {};
    for (const RunRecord& member : array.parts) {
      const Level* level = level_in(member);
      if (level == nullptr) continue;
      include(whole.usage, level->usage);
      whole.limits = level->limits;
    }
  };
  take_largest(array, [](const RunRecord& member) { return &member; });
  array.allocated_memory = array.parts.front().allocated_memory;
  for (Step& step : array.steps) {
    take_largest(step, [&](const RunRecord& member) {
      const auto same = std::ranges::find(member.steps, step.name, &Step::name);
      return same == member.steps.end() ? nullptr : &*same;
    });
  }
  return array;
}

RunRecord told_by_member(RunRecord array) {
  if (!array.is_array) return array;
  const std::string id = array.launcher.value().job;
  for (RunRecord& member : array.parts) rename_host(member, member.launcher->alias.value_or(""));
  return sum_up_array(id, std::move(array.parts));
}

}  // namespace jobhook::report
