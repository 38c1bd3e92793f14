#include "lib/job/start/room.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "lib/job/fit/board.h"
#include "lib/job/model/admission.h"
#include "lib/job/model/queue.h"
#include "lib/job/usage/levels.h"
#include "lib/record/log.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Engines and their clients give up on a start after a minute or two.
constexpr sys::Duration kLongestContainerWait = 50s;

std::vector<Task> unlapsed_tasks(const Run& run) {
  std::vector<Task> tasks = run.tasks();
  std::erase_if(tasks, [&](const Task& task) { return task.is<Reservation>() && !run.is_live(task); });
  return tasks;
}

std::map<std::string, uint64_t> declared_step_limits(const Run& run, const std::vector<Task>& tasks) {
  std::map<std::string, uint64_t> limits;
  std::set<std::string> steps;
  for (const Task& task : tasks) {
    if (!steps.insert(task.step).second) continue;
    if (const auto claim = run.step_of(task).claim) limits[task.step] = *claim;
  }
  return limits;
}

Turn observe_turn(const Run& run, const Task& waiter) {
  const std::vector<Task> tasks = unlapsed_tasks(run);
  Queue queue{
      .tasks = tasks, .step_limits = declared_step_limits(run, tasks), .limit = fitting_limit(run.state)};
  const Board board{run};
  queue.used = board.used(level_cgroup(run, std::nullopt));
  std::map<uint64_t, Claim> posted;
  for (const Board::Posting& posting : board.postings()) {
    if (posting.is_whole) posted[posting.task] = posting.claim;
  }
  for (const Task& task : tasks) {
    if (const auto found = posted.find(Board::id_of(task.id)); found != posted.end())
      queue.seen[task.id] = found->second;
  }
  return turn_of(waiter, queue);
}

}  // namespace

std::vector<Task> waiting_tasks(const Run& run) {
  if (!run.state.fits) return {};
  const std::vector<Task> tasks = unlapsed_tasks(run);
  return waiters_in_order({.tasks = tasks, .step_limits = declared_step_limits(run, tasks)});
}

void wait_for_room(Admission& admission, sys::Instant deadline, const Pause& pause) {
  Run& run = admission.run();
  Task& task = admission.task();
  if (!run.state.fits || (!task.claim && !run.step_of(task).claim)) return;
  const sys::Instant began = sys::now();
  admission.reservation().waiting_since = began;
  run.save(task);
  record::StartWait wait;
  for (Turn turn = observe_turn(run, task); !turn.has_come; turn = observe_turn(run, task)) {
    wait.need = std::max(wait.need, turn.need);
    wait.seconds = sys::seconds(sys::now() - began);
    wait.is_cut_short = sys::now() >= deadline;
    if (wait.is_cut_short) {
      record::warn("job {}: a container starts without room, since its engine would not wait longer",
                   sys::quote(run.state.job));
      break;
    }
    admission.step_aside([&] { pause(std::min<sys::Duration>(20ms + 50ms * turn.ahead, 2s)); });
    wait.seconds = sys::seconds(sys::now() - began);
    // A reservation lapses unless it is renewed.
    if (sys::now() < task.since + 10s) continue;
    task.since = sys::now();
    run.save(task);
  }
  task.since = sys::now();
  if (task.deadline) *task.deadline += task.since - began;
  task.lacks_room = wait.is_cut_short;
  admission.reservation().waiting_since.reset();
  if (wait.seconds > 0) admission.reservation().wait = wait;
  run.save(task);
}

void wait_for_containers_room(Admission& admission) {
  wait_for_room(admission, sys::now() + kLongestContainerWait,
                [](sys::Duration duration) { std::this_thread::sleep_for(duration); });
}

}  // namespace jobhook::job
