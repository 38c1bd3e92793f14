#include "lib/job/watch/weight_mirror.h"

#include "lib/cgroup/weight.h"
#include "lib/job/cgroups/levels.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {

void WeightMirror::keep(const Run& run) {
  // When systemd changes a slice, it takes the controllers from any cgroup there that it did not make.
  if (level_.ends_with(".slice") && !sys::contains(leaf_.path().memory(), ".scope")) return;
  // Where nobody has asked for a weight, nothing is written.
  const auto weight = cgroup::read_weight(leaf_);
  if (!weight || (!task_weight_ && weight == cgroup::default_weight())) return;
  if (std::exchange(task_weight_, weight) != weight) Levels{run}.set_weight(level_, *weight);

  const cgroup::Cgroup step = cgroup::Cgroup::at(sys::parent_of(level_));
  const uint64_t sum = cgroup::weight_of_children(step);
  if (sum > 0 && sum != cgroup::read_weight(step)) Levels{run}.set_weight(sys::parent_of(level_), sum);
}

}  // namespace jobhook::job
