#include "lib/job/watch/warner.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "lib/config/units.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/sampling.h"
#include "lib/job/model/warnings.h"
#include "lib/record/log.h"
#include "lib/sys/numbers.h"
#include "lib/sys/signal_name.h"

namespace jobhook::job {
namespace {

void send(Run& run, const std::optional<std::string>& name, const std::vector<config::Warning>& due) {
  // So that no later leader sends them again.
  record::attempt([&] {
    run.change([=](Run& locked) {
      auto step = name ? locked.step(*name) : std::nullopt;
      if (name && !step) return;
      std::ranges::copy(due, std::back_inserter(step ? step->sent_warnings : locked.state.sent_warnings));
      step ? locked.save(*step) : locked.save();
    });
  });
  const auto is_warned = [&](const Task& task) {
    return !task.stop && task.step == name.value_or(task.step);
  };
  for (const config::Warning& warning : due) {
    for (const Task& task : run.started_tasks()) {
      if (is_warned(task))
        record::attempt(
            [&] { signal_work(run, task, *process_set_for(run, task), warning.signal, is_warned); });
    }
    run.record(record::WarningSent{name, sys::signal_text(warning.signal), warning.lead ? "time" : "memory"});
  }
}

}  // namespace

sys::Instant Warner::check_level(Run& run, const std::optional<std::string>& step, LevelState level,
                                 const Gauge& gauge) {
  std::vector<config::Warning>& sent = sent_[step];
  std::ranges::copy(sent, std::back_inserter(level.sent_warnings));
  const sys::Instant began = sys::now();
  const auto size = next_warning_size(level);
  uint64_t used = size ? gauge(step, Precision::kRough) : 0;
  if (size && used > *size) used = std::min(used, gauge(step, Precision::kExact));
  if (const auto due = due_warnings(level, used, sys::now()); !due.empty()) {
    std::ranges::copy(due, std::back_inserter(sent));
    send(run, step, due);
    return sys::now();
  }
  const sys::Instant next = next_warning_time(level).value_or(sys::Instant::max());
  if (!size) return next;
  // A job can stay just under a warning for good, which it can't under a limit, so this measures less often.
  return std::min(
      next, sys::now() +
                std::max<sys::Duration>(
                    sampling_interval(static_cast<int64_t>(*size - used), (sys::now() - began) * 10), 20ms));
}

void Warner::follow(const Run& run, const std::map<std::string, Task>& tasks) {
  std::map<std::string, StepState> running;
  for (const auto& [id, task] : tasks) {
    if (running.contains(task.step)) continue;
    const auto known = steps_.find(task.step);
    running[task.step] = known != steps_.end() ? known->second : run.step_of(task);
  }
  steps_ = std::move(running);
  std::erase_if(sent_, [&](const auto& entry) { return entry.first && !steps_.contains(*entry.first); });
}

sys::Instant Warner::warn(Run& run, const Gauge& gauge) {
  sys::Instant next =
      run.state.is_ending ? sys::Instant::max() : check_level(run, std::nullopt, run.state, gauge);
  for (auto& [name, step] : steps_) next = std::min(next, check_level(run, name, step, gauge));
  return next;
}

}  // namespace jobhook::job
