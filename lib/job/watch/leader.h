#pragma once

#include <map>
#include <optional>
#include <string>
#include "lib/job/end/recorder.h"
#include "lib/job/watch/sampled_limits.h"
#include "lib/job/watch/schedule.h"
#include "lib/job/watch/warner.h"
#include "lib/sys/lock.h"

namespace jobhook::job {

// What one of a job's watchers does for the whole job: it follows the totals of the job and its steps,
// enforces their limits where the kernel can't, sends their warnings, records the extern step, and notices a
// tracer's death.
class Leader {
 public:
  // Its duties are on the schedule for as long as it lasts.
  Leader(Run& run, sys::FifoLock lock, Schedule& schedule);
  Leader(const Leader&) = delete;
  Leader& operator=(const Leader&) = delete;
  ~Leader();

  // Call `refresh` at first, and then whenever this is readable.
  [[nodiscard]] int fd() const { return lock_.fd(); }
  void refresh();
  // Leaves all that it knows for the next leader.
  void resign();
  [[nodiscard]] std::optional<Task> extern_step() const {
    return extern_ ? std::optional{extern_->task()} : std::nullopt;
  }

 private:
  void follow_extern_step(const Task& adopted);
  void find_tasks();
  void sample_levels();
  void record_levels(bool is_heartbeat);
  uint64_t used_by(const std::optional<std::string>& step, Precision precision);

  Run& run_;
  sys::FifoLock lock_;
  Schedule& schedule_;
  JobProgress progress_;
  cgroup::Cgroup job_level_;
  std::map<std::string, Task> tasks_;  // Those that are running.
  std::optional<TaskRecorder> extern_;
  std::optional<SampledLimits> sampled_;
  Warner warner_;
  sys::Instant began_ = sys::now();
  bool has_salvaged_trace_ = false;
};

}  // namespace jobhook::job
