#include "lib/job/watch/step_watcher.h"

#include <algorithm>

#include "lib/cgroup/counters.h"
#include "lib/job/end/recorder.h"
#include "lib/job/end/teardown.h"
#include "lib/job/usage/levels.h"
#include "lib/job/usage/pace.h"
#include "lib/job/watch/schedule.h"
#include "lib/record/log.h"

namespace jobhook::job {
namespace {

// Steps that run at once add up only in the scheduler's cgroup for the job.
class AllocationPeak {
 public:
  explicit AllocationPeak(const Task& task) {
    const auto& top = task.workload()->launch->job.job_cgroup;
    if (top && task.placement().is<OwnCgroup>()) cgroup_ = cgroup::Cgroup::at(*top).keep_files_open();
  }

  void sample() { sample_cgroup(cgroup_, progress_); }

  void save(const Run& run) const {
    const record::MemoryUsage& memory = progress_.usage.memory;
    const record::Usage usage{.memory = {memory.peak, memory.peak_without_cache}};
    run.save(JobProgress{.job = {.usage = usage}, .allocation_peak = memory.peak_without_cache});
  }

 private:
  cgroup::Cgroup cgroup_;
  Progress progress_;
};

}  // namespace

void watch_step(Run& run, const Task& task, sys::FifoLock watch_lock, int ended,
                const std::function<std::optional<StepEnd>()>& read_end) {
  const StepState step = run.step_of(task);
  TaskRecorder recorder{run, task, false};
  AllocationPeak allocation{task};
  std::optional<record::BeforeStop> activity;
  bool is_over = false;
  const auto restore_if_lost = [&] {
    if (run.has_lost(task)) watch_lock = run.restore(step, task);
  };

  Schedule schedule;
  schedule.add(
      Duty::kOomKills, {}, [&] { return recorder.note_oom_kills(); },
      [&](sys::PollSet& set) { recorder.add_to(set); });
  schedule.add(
      Duty::kCourse, Schedule::kNever,
      [&] {
        is_over = true;
        return Schedule::kNever;
      },
      [&](sys::PollSet& set) { add_readable(set, ended); });
  schedule.add(Duty::kSample, recorder.first_sample(), [&] {
    restore_if_lost();
    allocation.sample();
    return recorder.sample();
  });
  schedule.add(Duty::kScan, recorder.first_sample(), [&] {
    // On cgroup v1, a kernel may announce kills only to root.
    schedule.hasten(Duty::kOomKills);
    return recorder.scan();
  });
  // The scheduler stops a step with no warning, so what it was doing must be known beforehand.
  schedule.add(Duty::kActivity, sys::now() + 1s, [&] {
    if (record::BeforeStop seen = recorder.describe_activity(); !seen.processes.empty())
      activity = std::move(seen);
    return due_in(std::clamp<sys::Duration>((sys::now() - task.since) / 8, 1s, 30s));
  });
  while (!is_over) schedule.turn([&] { return is_over; });

  record::attempt(restore_if_lost);
  // Before the question to the scheduler, which may outlast the cgroup.
  record::attempt([&] {
    allocation.sample();
    allocation.save(run);
    recorder.hand_over();
  });
  const std::optional<StepEnd> end = read_end();
  const auto stopped_by = end ? end->stopped_by : std::nullopt;
  if (stopped_by && activity) run.record(*activity);
  if (stopped_by == record::StopReason::kTimeout)
    run.record(record::Stop{end->is_jobs_stop ? std::nullopt : std::optional{task.step}, *stopped_by});
  if (end) recorder.meter().note_cpu(end->cpu);
  recorder.conclude(true, stopped_by, [&](record::TaskEnd& line) {
    line.lost = !end;
    if (end) line.exit_code = process::exit_code(end->wait_status);
  });
  withdraw(run, task);
}

}  // namespace jobhook::job
