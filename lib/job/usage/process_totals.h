#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "lib/process/meter.h"
#include "lib/process/process.h"

namespace jobhook::job {

// Sums what /proc keeps for each process, over all that a task has had, counting each once.
// The kernel adds a child's figures to its parent's when that reaps it, so only those that are reaped
// outside the task have to be remembered.
class ProcessTotals {
 public:
  struct Figures {
    uint64_t user_ticks = 0;
    uint64_t system_ticks = 0;
    std::optional<process::Io> io;

    Figures& operator+=(const Figures& other);
  };

  // One that `has_rested` since the last update is not read again.
  void update(
      const std::vector<process::Stat>& processes,
      const std::function<bool(pid_t)>& has_rested = [](pid_t) { return false; });
  // Whoever reaps this one is outside the task, and may do so at any moment. It stays until `note_exit`.
  void await_exit(std::optional<pid_t> pid) { awaited_ = pid; }
  // For a process that is reaped outside the task, with its last figures as far as they are known.
  void note_exit(pid_t pid, uint64_t start_time, Figures figures);
  [[nodiscard]] bool has(pid_t pid) const { return present_.contains(pid) && !present_.at(pid).is_reaped; }

  [[nodiscard]] Figures sum() const;

 private:
  struct Seen {
    uint64_t start_time = 0;
    pid_t parent = 0;
    Figures figures;
    bool is_reaped = false;  // It has no figures, and only links its children to its parent.
  };
  [[nodiscard]] Seen read(const process::Stat& stat) const;
  static void confirm(pid_t pid, Seen& seen);

  std::map<pid_t, Seen> present_;
  std::optional<pid_t> awaited_;

  Figures departed_;
  std::map<pid_t, uint64_t> exited_;  // Zombies that are in `departed_` already, with their start times.
};

}  // namespace jobhook::job
