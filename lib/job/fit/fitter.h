#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "lib/job/fit/board.h"
#include "lib/job/fit/claimants.h"
#include "lib/job/model/read_gate.h"
#include "lib/record/event.h"

namespace jobhook::job {

// Holds those of a task's processes for which the job has no room yet. None stays held once this has gone.
class Fitter {
 public:
  Fitter(const Run& run, const Task& task);

  // `oom_kills` is the task's count. Returns when it is next due.
  sys::Instant fit(ProcessSet& processes, uint64_t oom_kills);
  void release_all();
  // Lets all go, and records what has waited.
  void conclude(uint64_t oom_kills);

  // For which any process has waited.
  [[nodiscard]] sys::Duration time_waited() const { return waited_; }

 private:
  bool are_cut_short(uint64_t oom_kills);
  [[nodiscard]] bool has_own_room() const;
  void free_the_signalled();
  void post(Board& board, const ProcessSet& processes);
  void carry_out(Claimant& one, bool runs, ProcessSet& processes);
  void note_demand(const Board& board, uint64_t used);
  void note_waiting(uint64_t count);

  const Run& run_;
  const Task& task_;
  std::optional<uint64_t> step_claim_;
  cgroup::Cgroup job_;
  Claimants claimants_;
  ReadGate gate_;
  std::optional<uint64_t> lone_room_;  // What was left while there was nobody to hold.
  uint64_t oom_kills_ = 0;
  sys::Instant killed_at_ = sys::Instant::min();
  sys::Instant signals_read_at_;

  record::Waits waits_;
  std::map<std::string, uint64_t> names_;  // How many of each have waited.
  sys::Instant began_ = sys::now();
  sys::Instant noted_at_ = began_;
  uint64_t waiting_ = 0;
  sys::Duration waited_{};
};

}  // namespace jobhook::job
