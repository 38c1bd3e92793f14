#pragma once

#include <cstdint>
#include <vector>

#include "lib/cgroup/cgroup.h"
#include "lib/job/model/admission.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

// Runtimes such as Node, Java and Go size themselves by their own cgroup alone, so this gives that cgroup the
// tightest limits above it. For a container outside the job's tree, they are also what enforces the job's.
// The engine's `update`, and a reload of systemd, put the engine's own back, so it is checked every second.
class LimitMirror {
 public:
  LimitMirror(const RunState& run, const StepState& step, Task task, cgroup::Cgroup level,
              cgroup::Cgroup leaf, bool has_gap);

  void refresh(RunState run, const StepState& step);
  void keep(Run& run, Mirror& mirror);
  // Counts the hits of the mirrored limit for the job or step that set it.
  void pass_on_hits(Run& run, const Mirror& mirror);

 private:
  [[nodiscard]] Cap read_cap() const;
  void tighten(const Cap& cap, Mirror& mirror);

  Task task_;
  cgroup::Cgroup leaf_;
  cgroup::Cgroup level_;                 // Empty outside the tree.
  std::vector<cgroup::Cgroup> outside_;  // Those above the tree that limit it. They can change at any time.
  cgroup::Cgroup user_level_;
  Cap cap_;
  Limits wanted_;
  uint64_t hits_ = 0;
};

}  // namespace jobhook::job
