#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/job/model/fitting.h"
#include "lib/job/model/task.h"

// When a task that has declared its memory may start, in a job with `job.fit`.
namespace jobhook::job {

// What a run's tasks have and have asked for.
struct Queue {
  std::span<const Task> tasks;                  // Those that are live.
  std::map<std::string, Claim> seen;            // By id: what each that runs uses, and whether it is stalled.
  std::map<std::string, uint64_t> step_limits;  // Of the steps that have declared one.
  uint64_t limit = 0;
  uint64_t used = 0;
};

struct Turn {
  bool has_come = false;
  size_t ahead = 0;   // How many are to be served before it.
  uint64_t need = 0;  // A limit under which nobody would be waiting now.
};

Turn turn_of(const Task& waiter, const Queue& queue);
// In the order in which `turn_of` serves them. It needs only `tasks` and `step_limits`.
std::vector<Task> waiters_in_order(const Queue& queue);

inline bool is_waiting(const Task& task) {
  return task.is<Reservation>() && std::get<Reservation>(task.role).waiting_since;
}

}  // namespace jobhook::job
