#include "lib/job/watch/oom_record.h"

#include "lib/job/end/stop.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/watch/gauge.h"
#include "lib/record/log.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr size_t kMostStepsShown = 8;

std::map<std::string, uint64_t> held_by_steps(const Run& run, const record::OomKill& kill) {
  std::map<std::string, uint64_t> held;
  for (const TaskState& task : run.started_tasks()) {
    const auto use = cgroup::read_memory(metered_group(task));
    const Progress progress = run.progress(task.id).value_or(Progress{});
    held[task.step] += use ? use->without_cache() : progress.last.held;
  }
  // The victim's memory is free by now, but its step had all of the limit that the rest had not.
  if (kill.limit && kill.limit_level == "step") held[kill.step] = *kill.limit;
  if (kill.limit && kill.limit_level == "job") {
    uint64_t rest = 0;
    for (const auto& [step, bytes] : held) rest += step == kill.step ? 0 : bytes;
    for (const config::Segment& segment : run.state.segments)
      rest += segment.backend == "hugetlb" ? 0 : segment.size;
    held[kill.step] = std::max(held[kill.step], *kill.limit - std::min(*kill.limit, rest));
  }
  return held;
}

}  // namespace

void record_oom_kill(const Run& run, record::OomKill kill) {
  save_flight_record(run, "out-of-memory");
  if (kill.held.empty()) kill.held = held_by_steps(run, kill);
  while (kill.held.size() > kMostStepsShown) {
    kill.held.erase(std::ranges::min_element(kill.held, {}, [](const auto& entry) { return entry.second; }));
  }
  run.record({record::to_line(kill)});
  record::warn("job {}: step {} lost {} to an OOM kill (limit: {})", sys::quote(run.state.job),
               sys::quote(kill.step), kill.name ? sys::quote(*kill.name) : "a process",
               kill.limit_level.value_or("unknown"));
}

void apply_oom_policy(Run& run, const std::string& step) {
  const auto policy = run.state.options.on_oom.value_or(config::OnOom::kContinue);
  if (policy == config::OnOom::kContinue) return;
  if (policy == config::OnOom::kKillStep && step == record::kExternStep) return stop_extern_step(run, {});
  request_stop(run, policy == config::OnOom::kKillStep ? std::optional{step} : std::nullopt,
               record::StopReason::kOutOfMemory);
}

}  // namespace jobhook::job
