#include "lib/job/watch/level_usage.h"

#include "lib/job/state/levels.h"
#include "lib/job/watch/gauge.h"

namespace jobhook::job {
namespace {

cgroup::Group step_group(const Run& run, const std::string& step) {
  return run.state.tree ? cgroup::Group::at(step_path(*run.state.tree, step)) : cgroup::Group{};
}

cgroup::Group job_group(const Run& run) {
  return run.state.tree ? cgroup::Group::at(run.state.tree->job) : cgroup::Group{};
}

}  // namespace

void sample_step(const Run& run, const std::string& step, Progress& progress) {
  sample_group(step_group(run, step), progress);
}

void sample_job(const Run& run, Progress& progress) {
  sample_group(job_group(run), progress);
  if (const auto area = measure_area(run)) {
    record::raise(progress.usage.memory.shm_peak, area->bytes);
    record::raise(progress.usage.memory.hugetlb_peak, area->huge_bytes);
  }
}

record::Usage step_usage(const Run& run, const std::string& step, const Progress& progress) {
  record::Usage counted;
  read_totals(step_group(run, step), counted);
  if (const auto stored = counted.memory.limit_hits ? run.step(step) : std::nullopt) {
    *counted.memory.limit_hits += stored->earlier_hits;
    *counted.memory.swap_limit_hits += stored->earlier_swap_hits;
  }
  record::raise(counted, progress.usage);
  return counted;
}

record::Usage job_usage(const Run& run, const Progress& progress) {
  record::Usage usage = progress.usage;
  read_totals(job_group(run), usage);
  return usage;
}

}  // namespace jobhook::job
