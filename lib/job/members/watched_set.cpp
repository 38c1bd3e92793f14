#include "lib/job/members/watched_set.h"

#include "lib/job/engines/programs.h"

namespace jobhook::job {

// Beneath a watcher or an engine's monitor is the step's work too.
bool WatchedSet::is_foreign(const process::Stat& stat) const {
  return stat.pid == daemon_ || traits_of(stat).is_infrastructure;
}

std::vector<process::Stat> WatchedSet::list() {
  std::vector<process::Stat> found = all_->list();
  std::erase_if(found, [&](const process::Stat& stat) { return is_foreign(stat); });
  return found;
}

Leftovers WatchedSet::stop_leftovers() {
  Leftovers leftovers;
  // A script's `tee` ends a moment after the script.
  sys::wait_until(sys::now() + 200ms, [&] {
    leftovers = {};
    for (const process::Stat& stat : list()) {
      if (!stat.is_dead_or_exiting() && !stat.is_being_killed()) leftovers.add(stat.pid, stat.name);
    }
    return leftovers.count == 0;
  });
  return leftovers;
}

}  // namespace jobhook::job
