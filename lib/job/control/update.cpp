#include "lib/job/control/update.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/config/units.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/control/jobs.h"
#include "lib/job/model/admission.h"
#include "lib/job/usage/observer.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

[[noreturn]] void refuse_below(uint64_t memory, uint64_t used) {
  sys::refuse(
      "{} is below the {} that is in use and can't be reclaimed; give a higher limit, or free some memory "
      "first",
      config::size_text(memory), config::size_text(used));
}

// On v2 the kernel would accept the limit, and kill to meet it.
void set_level_limits(const Run& run, const std::string& path, const Limits& limits) {
  const auto cgroup = cgroup::Cgroup::at(path);
  const auto used = [&] { return read_counters(cgroup, Precision::kExact).value_or(Memory{}).used; };
  if (!cgroup::reclaim_to(cgroup, *limits.memory, limits.swap > 0U)) refuse_below(*limits.memory, used());
  try {
    Levels{run}.make(path, limits);
  } catch (const sys::Error& error) {
    if (error.code() == EBUSY) refuse_below(*limits.memory, used());
    throw;
  }
}

}  // namespace

void update_memory(Run& run, const std::optional<std::string>& step, uint64_t memory) {
  std::optional<sys::Lock> lock = run.lock();
  if (run.state.is_ending)
    sys::refuse("job {} is ending, so its limits can't change", sys::quote(run.state.job));
  if (step == record::kExternStep) sys::refuse("the extern step has no limit of its own; update the job's");
  const std::vector<Task> tasks = running_tasks(run, step);
  refuse_above_caps({.memory = memory}, step ? run.step_of(tasks.front()).caps : run.state.caps,
                    step ? "step" : "job");
  if (!run.state.tree ||
      std::ranges::any_of(tasks, [](const Task& task) { return task.placement().is_sampled(); })) {
    RunAccount now = measure(run);
    const uint64_t used = (step ? now.steps[*step] : now.total).used;
    if (used > memory) refuse_below(memory, used);
  }

  if (const auto most = run.state.allocated_memory; most && memory > *most)
    sys::refuse("{} gave this job {}; ask it for more", run.state.launcher.value().system,
                config::size_text(*most));
  const auto& tree = run.state.tree;
  if (step) {
    StepState stored = run.step(*step).value();
    const auto& launch = tasks.front().workload()->launch;
    if (launch && launch->step_limits.memory.value_or(memory) < memory) {
      sys::refuse("{} gave this step {}; ask it for more", launch->job.system,
                  config::size_text(*launch->step_limits.memory));
    }
    stored.memory = memory;
    if (tree) set_level_limits(run, step_path(*tree, *step), own_limits(stored));
    run.save(stored);
  } else {
    run.state.memory = memory;
    if (tree) set_level_limits(run, tree->job, job_limits(run.state));
    run.save();
  }
  run.record(record::Update{step, memory});
  lock.reset();
  std::vector<std::string> ids;
  for (const Task& task : tasks) {
    if (task.workload() != nullptr) ids.push_back(task.id);
  }
  run.await_refresh(ids);  // The limit is not raised until the watchers have raised its mirrors.
  run.notify_leader();
}

}  // namespace jobhook::job
