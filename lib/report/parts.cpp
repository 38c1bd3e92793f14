#include "lib/report/parts.h"

#include <algorithm>
#include <csignal>
#include <map>
#include <string>
#include <vector>

#include "lib/report/hangs.h"

namespace jobhook::report {
namespace {

using Part = TaskRecord::Part;
using Tasks = std::vector<TaskRecord*>;

// A kubelet stops a sidecar once the others have ended, and by default kills it 30 s later.
constexpr sys::Duration kLongestWindDown = 60s;

sys::WallTime start_of(const TaskRecord& task) { return task.started_at.value_or(sys::WallTime::min()); }
sys::WallTime end_of(const TaskRecord& task) { return task.ended_at.value_or(sys::WallTime::max()); }

bool overlap(const TaskRecord& one, const TaskRecord& other) {
  return std::max(start_of(one), start_of(other)) <= std::min(end_of(one), end_of(other));
}

bool is_owner_command(const TaskRecord& task) { return task.start.command && task.start.is_owner == true; }
bool can_be_beneath_command(const TaskRecord& task) {
  return task.start.container || task.start.is_nested == true;
}

// As an engine's `stop` or `rm --force` leaves a container.
bool has_code_of_a_stop(const TaskRecord& task) {
  if (!task.start.container || !task.end || task.end->stopped_by) return false;
  const int signal = task.end->exit_code.value_or(0) - 128;
  return signal == SIGTERM || signal == SIGKILL;
}

bool ended_by_itself(const TaskRecord& task) {
  return task.end && !task.end->stopped_by && !task.end->lost && !has_code_of_a_stop(task);
}

// For a task that the command started, or that ran beside it.
bool was_stopped_after(const TaskRecord& task, const TaskRecord& command) {
  return task.end->stopped_by == record::StopReason::kOwner || end_of(command) <= end_of(task) ||
         command.end->exit_code == 0;
}

// A command is the work, unless it is plainly not.
bool looks_like_service(const TaskRecord& task) {
  if (task.start.command) return was_only_serving(task);
  return !task.was_cancelled() || !was_unfinished(task);
}

// Where nothing says which of two tasks is the work: a service starts first, and is stopped last.
bool has_outlasted(const TaskRecord& task, const TaskRecord& work) {
  const bool is_in_same_pod = task.start.pod && task.start.pod == work.start.pod;
  const bool is_peer =
      !is_in_same_pod && (task.start.step == work.start.step || task.start.rank || task.start.pod);
  if (start_of(task) > start_of(work) || end_of(task) < end_of(work) || is_peer) return false;
  return task.was_cancelled() || end_of(task) - end_of(work) <= kLongestWindDown;
}

bool is_service(const TaskRecord& task, const Tasks& finished) {
  if (!task.was_cancelled() && !has_code_of_a_stop(task)) return false;
  const bool may_serve = looks_like_service(task);
  return std::ranges::any_of(finished, [&](const TaskRecord* work) {
    // A command that the job's end would wait for can only serve another such.
    if (is_owner_command(task) && !work->is_top_command()) return false;
    const bool is_its_command = (is_owner_command(*work) && task.start.is_owner != true) ||
                                (work->is_top_command() && can_be_beneath_command(task));
    return is_its_command && task.was_cancelled() ? overlap(task, *work) && was_stopped_after(task, *work)
                                                  : may_serve && has_outlasted(task, *work);
  });
}

// A kubelet restarts a container by making another of the same name.
void set_aside_retried(const Tasks& tasks) {
  std::map<std::string, TaskRecord*> latest;
  for (TaskRecord* task : tasks) {
    const record::TaskStart& start = task->start;
    if (!start.container) continue;
    TaskRecord*& last = latest[start.pod && start.name ? *start.pod + "/" + *start.name : *start.container];
    if (last != nullptr && last->failed()) last->part = Part::kAside;
    last = task;
  }
}

// A command's status says whether what it started did what it wanted. If it has failed, theirs may say why.
void defer_to_commands(const Tasks& tasks) {
  Tasks commands;
  std::ranges::copy_if(tasks, std::back_inserter(commands), [](const TaskRecord* task) {
    return task->is_top_command() && task->part == Part::kWork;
  });
  const bool may_have_failed = std::ranges::any_of(
      commands, [](const TaskRecord* command) { return !command->end || command->failed(); });
  for (TaskRecord* task : tasks) {
    if (!can_be_beneath_command(*task) || task->was_cancelled() || task->part != Part::kWork ||
        std::ranges::none_of(commands, [&](const TaskRecord* command) { return overlap(*task, *command); }))
      continue;
    task->part = may_have_failed && !has_code_of_a_stop(*task) ? Part::kHelper : Part::kAside;
  }
}

}  // namespace

void assign_parts(RunRecord& run) {
  Tasks tasks;
  for (Step& step : run.steps) {
    for (TaskRecord& task : step.tasks) tasks.push_back(&task);
  }
  std::ranges::stable_sort(tasks, {}, &TaskRecord::started_at);
  set_aside_retried(tasks);
  Tasks finished;
  std::ranges::copy_if(tasks, std::back_inserter(finished), [](const TaskRecord* task) {
    return task->part == Part::kWork && ended_by_itself(*task);
  });
  for (TaskRecord* task : tasks) {
    if (is_service(*task, finished)) task->part = Part::kAside;
  }
  defer_to_commands(tasks);
}

}  // namespace jobhook::report
