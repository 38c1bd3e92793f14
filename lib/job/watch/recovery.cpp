#include "lib/job/watch/recovery.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "lib/job/cgroups/detach.h"
#include "lib/job/end/stop.h"
#include "lib/job/end/teardown.h"
#include "lib/job/engines/cleanup.h"
#include "lib/job/engines/programs.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/watch/watcher.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// The task is empty if it has gone.
std::pair<Recovery, std::optional<Task>> examine(const Run& run, const std::string& id) {
  auto task = run.task(id);
  Recovery recovery = task ? recovery_for(*task, run.is_live(*task), run.is_watched(id)) : Recovery::kNothing;
  // It can be watched only from its own pid namespace.
  if (recovery == Recovery::kReplaceWatcher && (task->workload() != nullptr) &&
      !task->workload()->init.is_local())
    recovery = Recovery::kNothing;
  return {recovery, std::move(task)};
}

// Nothing if another has been quicker, or if the task has gone.
std::optional<std::pair<sys::FifoLock, Task>> take_over(Run& run, const std::string& id) {
  // A start has the job's lock from before it takes the watch lock until the task is saved.
  const sys::Lock lock = run.lock();
  auto task = run.task(id);
  auto watch_lock = task && !task->is<Reservation>() ? run.try_watch(id) : std::nullopt;
  if (!watch_lock) return std::nullopt;
  record::warn("job {}: the watcher of {} has died; taking over", sys::quote(run.state.job), id);
  return std::pair{std::move(*watch_lock), std::move(*task)};
}

void finish_for_dead_watcher(Run& run, const Task& task) {
  if (task.is<Hold>()) return withdraw(run, task);
  if (WatchState::of(task, {}).is_owner) leave_job(run, task);
  const auto zombie = process::Pidfd::open(task.workload()->init);
  TaskRecorder recorder{run, task, true};
  tear_down(
      run, task, recorder, zombie, [&] { return zombie ? zombie->wait_status() : std::nullopt; }, false);
}

void await_end(Run& run, sys::Instant deadline) {
  while (run.exists() && !run.has_task()) {
    finish_if_idle(run);
    if (!sys::FifoLock::wait_until_free(run.dir(), kEndLock, deadline) || sys::now() >= deadline) return;
  }
  // The one who ends it removes the state file first, and the directory then.
  if (!run.exists())
    sys::wait_until(std::min(deadline, sys::now() + 1s), [&] { return !run.home()->runs().has(run.name()); });
}

// If the task's init is dead, returns once its teardown is over, whoever does it.
void finish_dead_task(Run& run, const std::string& id, sys::Instant deadline) {
  for (bool is_first = true; is_first || sys::now() < deadline; is_first = false) {
    const auto [recovery, task] = examine(run, id);
    if (task && recovery == Recovery::kNothing) return;
    if (recovery == Recovery::kWaitForWatcher) {
      if (task->stop) run.notify_watcher(id);  // Whoever stopped it may have died first.
      if (run.wait_until_unwatched(id, std::min(deadline, sys::now() + 1s))) continue;
      if (sys::now() >= deadline) return;
      resume_stopped_helpers();
    } else if (recovery != Recovery::kTearDown) {
      break;
    } else if (const auto taken = take_over(run, id)) {
      finish_for_dead_watcher(run, taken->second);
      break;
    }
  }
  await_end(run, deadline);
}

}  // namespace

void resume_stopped_helpers() {
  for (const pid_t pid : process::all_pids()) {
    const auto stat = process::read_stat(pid);
    if (!stat || stat->state != 'T' || !traits_of(*stat).is_helper || process::read_uid(pid) != ::getuid())
      continue;
    if (const auto watcher = process::Pidfd::open(*stat)) watcher->signal(SIGCONT);
  }
}

void recover(Run& run, sys::Instant deadline) {
  // Watchers first, since a dead task's teardown may wait for others to be stopped.
  for (const std::string& id : run.task_ids()) {
    if (run.is_watched(id) || examine(run, id).first != Recovery::kReplaceWatcher) continue;
    if (const auto taken = take_over(run, id)) spawn_watcher(run, taken->second, taken->first, true);
  }
  drop_lapsed_reservations(run);
  for (const std::string& id : run.task_ids()) finish_dead_task(run, id, deadline);
  await_end(run, deadline);
}

void recover_job(const sys::User& user, const std::string& job) {
  for (Run& run : Run::all_of(StateDir::find(user), job)) record::attempt([&] { recover(run, {}); });
}

bool wait_for_end(Run& run, sys::Instant deadline) {
  while (run.follow() && sys::now() < deadline) {
    // Each round reads every task, so a large job has fewer.
    const sys::Instant soon = std::min(deadline, sys::now() + 1s + std::ssize(run.task_ids()) * 5ms);
    recover(run, soon);
    const std::vector<std::string> ids = run.task_ids();
    bool is_any_watched = false;
    for (const std::string& id : ids) {
      is_any_watched |= run.is_watched(id);
      if (run.wait_until_unwatched(id, soon)) continue;
      run.reload();
      if (run.state.is_ending) resume_stopped_helpers();
      break;
    }
    // Reservations have nobody to wait for.
    if (!is_any_watched && !ids.empty()) std::this_thread::sleep_for(20ms);
  }
  recover(run, deadline);
  return !run.exists();
}

void recover_ledgers(const StateDir& home, const std::optional<std::string>& run) {
  for (const std::string& name : Ledger::outstanding(home, run)) {
    const auto ledger = Ledger::take_over(home, name);
    if (!ledger) continue;
    record::warn("the server of the job's engine socket has died; taking over");
    sys::spawn_background("clean up after the job", [&](const sys::Ready& ready, int ready_fd) {
      std::vector<int> keep = ledger->descriptors();
      keep.push_back(ready_fd);
      leave_caller(home.user(), keep, kServerName);
      ready();
      clean_up_engines(home.user(), *ledger);
    });
  }
}

void wait_for_engines(const StateDir& home, const std::string& run, sys::Duration grace) {
  constexpr int kMostSuccessors = 20;
  const sys::Instant deadline = sys::now() + grace + 10min;
  for (const std::string& name : Ledger::outstanding(home, run)) {
    for (int ended = 0; home.ledgers().has(name) && ended < kMostSuccessors && sys::now() < deadline;) {
      record::attempt([&] { recover_ledgers(home, run); });
      Ledger::wait_until_free(home, name, sys::now() + 1s) ? void(++ended) : resume_stopped_helpers();
    }
  }
}

void finish_container(const sys::User& user, const std::string& id,
                      const std::optional<std::string>& bundle) {
  const auto home = StateDir::find(user);
  for (const TaskRef& ref : home ? home->look_up(container_key(id)) : std::vector<TaskRef>{}) {
    auto run = Run::open(home, ref.run);
    const auto task = run ? run->task(ref.task) : std::nullopt;
    const auto* container = task ? std::get_if<Container>(&task->role) : nullptr;
    const bool is_its = container != nullptr
                            ? container->id == id && container->bundle == bundle.value_or(container->bundle)
                            : ref.task == hold_id(id);
    if (task && !is_its) continue;
    if (run) finish_dead_task(*run, ref.task, sys::now() + 30s);
    if (!run || !run->task(ref.task)) home->remove_from_index(container_key(id), ref);
  }
}

}  // namespace jobhook::job
