#pragma once

#include "lib/job/watch/gauge.h"

namespace jobhook::job {

// Holds a job and its steps to their memory limits where some task is outside the job's cgroups, by adding up
// what the tasks hold and killing the largest process of a level that is over.
class SampledLimits {
 public:
  // `tasks` are all that are running, and the extern step.
  void follow(const Run& run, const std::map<std::string, TaskState>& tasks);
  void forget_limits() { step_limits_.clear(); }

  // Adds the totals to `progress`. Returns when it must be called again, at the latest.
  sys::Instant enforce(Run& run, JobProgress& progress);

 private:
  struct Followed {
    TaskState task;
    Members members;
    Holding holding;
    std::vector<process::Stat> processes;
  };
  struct Total {
    const char* level;
    std::optional<std::string> step;
    Holding holding;
    cgroup::Limits limits;

    // Negative when it is over.
    [[nodiscard]] int64_t headroom() const;
  };
  void share_out_processes();
  std::vector<Total> add_up(const Run& run, const std::optional<shm::AreaUse>& area);
  void kill_largest(Run& run, const Total& total, const std::vector<Total>& totals);

  std::map<std::string, Followed> followed_;
  std::map<std::string, cgroup::Limits> step_limits_;
  sys::Instant next_exact_;
};

}  // namespace jobhook::job
