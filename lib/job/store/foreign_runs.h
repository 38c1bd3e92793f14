#pragma once

#include <optional>
#include <string>
#include <vector>
#include "lib/sys/dir.h"

namespace jobhook::job {

// Runs that another release of jobhook has started. Each finishes under that release's watchers, and this one
// neither reads nor changes its state. All that releases have in common is the name of a run's directory, and
// that its watchers keep a FIFO in it open.
struct ForeignRun {
  std::string name;
  std::string path;

  // One of the processes that watch it. Its program is that release's.
  [[nodiscard]] std::optional<pid_t> watcher() const;
  [[nodiscard]] bool is_open_in(pid_t pid) const;
  [[noreturn]] void refuse() const;
};

// Those that are still watched. `root` is the user's live state.
std::vector<ForeignRun> foreign_runs(const sys::Dir& root);
std::optional<ForeignRun> foreign_run_of(const sys::Dir& root, const std::string& job);

}  // namespace jobhook::job
