#include "lib/report/scope.h"

#include <map>
#include <set>

namespace jobhook::report {
namespace {

using Reach = record::Scope::Reach;
using record::TaskName;

TaskName name_of_task(const TaskRecord& task) { return {task.start.step, task.start.task}; }

std::set<TaskName> tasks_within(const RunRecord& run, const record::Scope& scope) {
  std::multimap<TaskName, TaskName> children;
  // A container that is restarted may have outlived its parent.
  std::map<std::string, TaskName> parent_of_container;
  for (const TaskRecord* task : run.tasks()) {
    if (task->start.container && task->start.parent)
      parent_of_container.emplace(*task->start.container, *task->start.parent);
  }
  std::vector<TaskName> found{scope.command};
  for (const TaskRecord* task : run.tasks()) {
    const auto earlier = parent_of_container.find(task->start.container.value_or(""));
    if (task->start.parent || earlier != parent_of_container.end()) {
      children.emplace(task->start.parent ? *task->start.parent : earlier->second, name_of_task(*task));
    } else if (scope.reach == Reach::kBeneathAndUnclaimed && task->start.is_owner != true) {
      found.push_back(name_of_task(*task));
    }
  }
  std::set<TaskName> within;
  while (!found.empty()) {
    const TaskName name = std::move(found.back());
    found.pop_back();
    if (!within.insert(name).second) continue;
    for (auto [child, end] = children.equal_range(name); child != end; ++child)
      found.push_back(child->second);
  }
  return within;
}

bool may_have_timed_out(const TaskRecord& task) {
  return !task.end || task.end->stopped_by == record::StopReason::kTimeout;
}

}  // namespace

RunRecord narrowed(RunRecord run, const record::Scope& scope) {
  if (scope.reach == Reach::kJob) return run;
  const std::set<TaskName> within = tasks_within(run, scope);
  const bool has_unclaimed = scope.reach == Reach::kBeneathAndUnclaimed;
  bool has_timed_out = false;
  for (Step& step : run.steps) {
    std::erase_if(step.tasks, [&](const TaskRecord& task) { return !within.contains(name_of_task(task)); });
    if (!has_unclaimed) step.adopted.reset();
    const bool is_affected = std::ranges::any_of(step.tasks, may_have_timed_out);
    step.timed_out = step.timed_out && is_affected;
    has_timed_out |= is_affected;
  }
  run.timed_out = run.timed_out && has_timed_out;
  std::erase_if(run.oom_kills, [&](const Kill& kill) {
    return kill.task ? !within.contains({kill.step, *kill.task}) : !has_unclaimed;
  });
  std::erase_if(run.escapes,
                [&](const record::Escape& escape) { return escape.from && !within.contains(*escape.from); });
  return run;
}

}  // namespace jobhook::report
