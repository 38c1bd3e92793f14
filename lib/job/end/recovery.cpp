#include "lib/job/end/recovery.h"

#include "lib/job/end/stop.h"
#include "lib/job/end/teardown.h"
#include "lib/job/watch/detach.h"
#include "lib/record/log.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr sys::Duration kTeardownPatience = 30s;

// Nothing if another holds it, or if the task has gone.
std::optional<std::pair<sys::Post, TaskState>> take_over(Run& run, const std::string& id) {
  // Under the lock, since a start holds it from before it takes the post until the task is saved.
  const sys::Lock lock = run.lock();
  auto task = run.task(id);
  if (!task || task->is_reservation()) return std::nullopt;
  sys::Post::create(run.dir(), post_of(id));
  auto post = sys::Post::take(run.dir(), post_of(id));
  if (!post) return std::nullopt;
  record::warn("job {}: the watcher of {} has died; taking over", sys::quote(run.state.job), id);
  return std::pair{std::move(*post), std::move(*task)};
}

void finish_for_dead_watcher(Run& run, const TaskState& task) {
  if (!task.init) return withdraw(run, task);
  if (task.ends_job) request_stop(run, std::nullopt, record::StopReason::kOwner);
  const auto zombie = process::Process::open(*task.init);
  Observer observer{run, task, true};
  tear_down(
      run, task, observer, [&] { return zombie ? zombie->wait_status() : std::nullopt; }, false);
}

void await_end(Run& run, sys::Instant deadline) {
  while (run.exists() && run.task_ids().empty()) {
    finish_if_idle(run);
    if (!sys::Post::wait_vacant(run.dir(), kEndPost, deadline) || sys::now() >= deadline) return;
  }
  // The one who ends it removes the state file first, and the directory then.
  if (!run.exists())
    sys::wait_until(std::min(deadline, sys::now() + 1s), [&] { return !run.home()->runs().has(run.name()); });
}

}  // namespace

void finish_dead_task(Run& run, const std::string& task_id, sys::Instant deadline) {
  for (auto task = run.task(task_id); task && !task->is_reservation() && !is_live(run, *task);
       task = run.task(task_id)) {
    if (task->stop) sys::Post::ring(run.dir(), post_of(task_id));  // Whoever stopped it may have died first.
    if (!sys::Post::wait_vacant(run.dir(), post_of(task_id), deadline)) return;
    if (!run.task(task_id)) break;
    if (auto taken = take_over(run, task_id)) {
      finish_for_dead_watcher(run, taken->second);
      break;
    }
    if (sys::now() >= deadline) return;
  }
  await_end(run, deadline);
}

void recover(Run& run, sys::Instant deadline) {
  // Watchers first, since a dead task's teardown may wait for others to be stopped.
  for (const std::string& id : run.task_ids()) {
    const auto task = sys::Post::is_held(run.dir(), post_of(id)) ? std::nullopt : run.task(id);
    if (!task || !is_live(run, *task)) continue;
    if (const auto taken = take_over(run, id)) spawn_watcher(run, id, taken->first, true);
  }
  drop_lapsed_reservations(run);
  for (const std::string& id : run.task_ids()) finish_dead_task(run, id, deadline);
  await_end(run, deadline);
}

void recover_job(const sys::User& user, const std::string& job) {
  if (auto run = Run::current(StateDir::find(user), job)) record::attempt([&] { recover(*run, {}); });
}

void finish_container(const sys::User& user, const std::string& id,
                      const std::optional<std::string>& bundle) {
  const auto home = StateDir::find(user);
  if (!home) return;
  for (const TaskRef& ref : home->look_up(container_key(id))) {
    auto run = Run::open(home, ref.run);
    const auto task = run ? run->task(ref.task) : std::nullopt;
    if (task && (task->container != id || task->bundle != bundle.value_or(task->bundle))) continue;
    if (run) finish_dead_task(*run, ref.task, sys::now() + kTeardownPatience);
    if (!run || !run->task(ref.task)) home->remove_from_index(container_key(id), ref);
  }
}

}  // namespace jobhook::job
