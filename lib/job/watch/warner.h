#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/job/model/account.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

// Sends the warnings of a job and its steps, for the leader.
class Warner {
 public:
  // The memory without cache of a step or, with none named, the job.
  using Gauge = std::function<uint64_t(const std::optional<std::string>& step, Precision precision)>;

  // `tasks` are all that are running.
  void follow(const Run& run, const std::map<std::string, Task>& tasks);
  void forget_steps() { steps_.clear(); }
  // Returns when it is next due.
  sys::Instant warn(Run& run, const Gauge& gauge);

 private:
  sys::Instant check_level(Run& run, const std::optional<std::string>& step, LevelState level,
                           const Gauge& gauge);

  std::map<std::string, StepState> steps_;
  // By step. The state may not show them yet.
  std::map<std::optional<std::string>, std::vector<config::Warning>> sent_;
};

}  // namespace jobhook::job
