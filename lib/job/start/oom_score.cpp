#include "lib/job/start/oom_score.h"

#include <unistd.h>

#include <algorithm>

#include "lib/job/model/admission.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

std::string score_file(pid_t pid) { return process::proc_path(pid, "oom_score_adj"); }
std::optional<int> read_score(pid_t pid) {
  return sys::to_number<int>(process::read_summary(score_file(pid)));
}

bool is_limited(const Run& run, const Task& task) {
  return run.state.memory || cap_of(run.state, run.step_of(task)).limits.memory;
}

}  // namespace

void weigh_alike(Run& run, const Task& task, pid_t init, const std::optional<oci::Spec>& spec) {
  // Docker writes 0 where nothing was asked for.
  if (!is_limited(run, task) || (spec && spec->oom_score_adj() != 0)) return;
  const auto own = read_score(init);
  if (!own) return;
  if (!run.state.oom_score_adj) {
    run.state.oom_score_adj = std::max(*own, 0);
    // Otherwise its start is about to be saved.
    if (run.state.is_recorded) run.save();
  }
  // A command beneath another differs from that only if it was meant to.
  const bool is_meant = !spec && task.parent && own > run.state.oom_score_adj;
  if (own != run.state.oom_score_adj && !is_meant)
    sys::try_write_kernel_file(score_file(init), std::to_string(*run.state.oom_score_adj));
}

void weigh_alike(const Run& run, const Task& task, oci::Spec& spec) {
  // A runtime that may not lower its own would fail.
  const int score = run.state.oom_score_adj.value_or(0);
  if (score > 0 && spec.oom_score_adj() == 0 && is_limited(run, task) && read_score(::getpid()) <= score)
    spec.set_oom_score_adj(score);
}

}  // namespace jobhook::job
