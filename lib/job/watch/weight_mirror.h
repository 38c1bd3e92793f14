#pragma once

#include <optional>
#include <string>
#include <utility>

#include "lib/cgroup/cgroup.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

// A cgroup's CPU weight counts only against its siblings. A container is alone in its level, so that level
// gets its weight, and a step's gets the sum of its tasks'. Containers then share the CPUs as they would with
// no job.
class WeightMirror {
 public:
  WeightMirror(const Task& task, cgroup::Cgroup leaf) : level_{task.level}, leaf_{std::move(leaf)} {}

  void keep(const Run& run);

 private:
  std::string level_;
  cgroup::Cgroup leaf_;
  std::optional<uint64_t> task_weight_;
};

}  // namespace jobhook::job
