// How a run outlives the deletion of its state.
#include <fcntl.h>

#include <cerrno>
#include <thread>
#include <utility>

#include "lib/job/store/run.h"
#include "lib/record/log.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Every watcher notices within a second.
constexpr sys::Duration kTimeToRestore = 2500ms;

}  // namespace

// Only the owner of a task's watch lock removes it. A file system that is unmounted keeps its files.
bool Run::has_lost(const Task& task) const {
  return (!sys::exists(tasks_.path(task.id)) && errno == ENOENT) || !has(task);
}

void Run::move_to(Run restored) {
  restored.waits_for_lock = waits_for_lock;
  restored.changes_ = std::move(changes_);
  *this = std::move(restored);
}

sys::FifoLock Run::restore(const StepState& step, const Task& task) {
  std::this_thread::sleep_for(100ms);  // Whoever is deleting it may not have finished.
  const auto home = StateDir::make(user());
  const sys::Lock lock = home->lock_job(label_in(name_), kTimeToRestore);
  auto restored = open(home, name_);
  if (!restored) {
    RunState known = state;
    known.is_ending = known.kill_time.has_value();
    known.restored_at = sys::now() + kTimeToRestore;
    ++known.restorations;
    home->runs().remove_tree(name_);
    restored = create(home, std::move(known));
    const sys::Fd findings = restored->dir_.open_file(kFindings, O_WRONLY | O_CREAT);
    record::warn("job {}: its live state has been deleted; restoring it in {}", sys::quote(state.job),
                 home->root().path());
  }
  sys::FifoLock watch_lock = restored->take_watch(task.id);
  if (!task.is<Hold>() && !restored->step(step.name)) restored->save(step);
  restored->save(task);
  for (const std::string& key : index_keys(task)) home->add_to_index(key, {name_, task.id});
  move_to(std::move(*restored));
  return watch_lock;
}

bool Run::follow() {
  if (home_->is_intact()) return exists();
  return sys::wait_until(sys::now() + kTimeToRestore, [&] {
    auto restored = open(StateDir::find(user()), name_);
    if (restored) move_to(std::move(*restored));
    return restored.has_value();
  });
}

}  // namespace jobhook::job
