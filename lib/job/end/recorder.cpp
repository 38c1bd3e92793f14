#include "lib/job/end/recorder.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "lib/cgroup/counters.h"
#include "lib/job/end/stop.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/model/ranking.h"
#include "lib/job/oom/record.h"
#include "lib/job/usage/describe.h"
#include "lib/job/usage/pace.h"
#include "lib/record/log.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr sys::Duration kShortestInterval = 10ms;
constexpr sys::Duration kLongestUnsaved = 4s;
constexpr size_t kPointsPerLine = 60;
constexpr int kRestPerSample = 10;
constexpr int kRestPerLook = 300;
constexpr size_t kMostStopped = 100;

// Unlike the time that has passed, it does not grow when the host is busy.
sys::Duration processor_time() { return std::chrono::microseconds{std::clock()}; }

}  // namespace

Recorder::Recorder(Run& run, Task task, bool has_gap)
    : run_{run},
      task_{std::move(task)},
      has_gap_{has_gap},
      progress_{
          run.progress(task_.id).value_or(Progress{.samples = {.step = task_.step, .task = task_.number}})},
      processes_{process_set_for(run, task_)},
      log_{run.state, task_, progress_.processes},
      oom_source_{oom_source_for(run, task_, *processes_, progress_, log_)},
      meter_{task_, *processes_, progress_, log_},
      next_sample_{sys::now() + kShortestInterval},
      next_look_{next_sample_} {
  // A kill is counted here first and recorded second, so the last recorder may have died between the two.
  progress_.may_have_missed |= has_gap && progress_.oom_kills > 0;
  if (!progress_.samples.points.empty()) run_.record_lines(take_lines());
}

void Recorder::note_oom_kills(bool is_last) {
  auto kills = oom_source_->new_kills(run_, is_last);
  if (kills.empty()) return;
  for (record::OomKill& kill : kills) {
    if (progress_.oom_kills++ < kMostKillsWithOthers) kill.others.emplace();
    log_.add_to(kill);
  }
  record::attempt([&] { save(); });
  for (const record::OomKill& kill : kills) record_oom_kill(run_, kill);
  apply_oom_policy(run_, task_.step);
  next_sample_ = next_save_ = sys::now();
}

// A read of /proc holds a process's memory. If the watcher loses the processor there and the process is
// OOM-killed meanwhile, nothing is freed, and the kernel kills another. Long reads must not hold up the host.
process::RealTimePriority Recorder::priority_for_look() const {
  return process::RealTimePriority{memory_limit() && processes_->counters() && had_few_processes_};
}

void Recorder::sample(bool is_last) {
  const auto priority = priority_for_look();
  const auto processes = meter_.sample(run_, is_last);
  if (processes && !processes_->counters()) {
    progress_.members.clear();
    for (const process::Stat& stat : *processes) progress_.members.emplace_back(stat.pid, stat.start_time);
  }
  if (processes && is_last) log_.update(*processes, false);
  if (processes && !is_last) note_processes(*processes, processor_time());
}

// Where the kernel may kill, a victim that lives half a second must be seen, and one that is closing in on
// the limit is followed closely.
void Recorder::note_processes(const std::vector<process::Stat>& listed, sys::Duration began) {
  log_.update(listed, oom_source_->expects_kill());
  oom_source_->note_processes(listed);
  had_few_processes_ = listed.size() <= Leftovers::kFew;
  const auto limit = memory_limit();
  const sys::Duration cost = processor_time() - began;
  next_look_ = limit && log_.largest_growing() > *limit / 16
                   ? sys::now() + std::max<sys::Duration>(50ms, cost * kRestPerSample)
                   : std::max(next_wake_up(limit ? kWakePeriod / 2 : kWakePeriod),
                              sys::now() + (had_few_processes_ ? 0ms : cost * kRestPerLook));
}

// The limit at which the kernel would kill one of its processes, if one is known.
std::optional<uint64_t> Recorder::memory_limit() const {
  if (progress_.mirror.written) return progress_.mirror.written->memory;
  return run_.state.allocation ? run_.state.allocation->memory : std::nullopt;
}

void Recorder::look_at_processes() {
  const sys::Duration began = processor_time();
  next_look_ = next_wake_up(memory_limit() ? kWakePeriod / 2 : kWakePeriod);
  // With no cgroup and no limit, the samples are enough.
  if (processes_->counters() ? meter_.has_run_lately() : memory_limit().has_value()) {
    const auto priority = priority_for_look();
    note_processes(processes_->list(), began);
  }
}

record::BeforeStop Recorder::look_before_stop(std::optional<sys::Instant> since) const {
  return {task_.step, task_.number, log_.tree_of(processes_->list(), since, kMostStopped),
          sys::seconds(meter_.idle().idle_time(sys::now())),
          sys::seconds(meter_.idle().quiet_time(sys::now()))};
}

void Recorder::save() {
  progress_.processes = log_.notable();
  run_.save_progress(task_.id, progress_);
}

std::vector<Json> Recorder::take_lines() {
  std::vector<Json> lines;
  if (!progress_.samples.points.empty()) lines.push_back(record::to_line(progress_.samples));
  progress_.samples.points.clear();
  return lines;
}

sys::Instant Recorder::tick() {
  note_oom_kills();
  if (sys::now() >= next_sample_) {
    const bool has_cgroup{processes_->counters()};
    const sys::Duration used = processor_time();
    const auto peak = progress_.usage.memory.peak_without_cache;
    sample(false);
    // No counter would tell a successor of it.
    if (progress_.usage.memory.peak_without_cache != peak)
      next_save_ = std::min(next_save_, last_save_ + 500ms);
    // Short tasks are sampled often, or there would be nothing to say of them. But with no cgroup each sample
    // reads every process, and leftovers live on until it is over.
    const sys::Duration age = sys::now() - task_.since;
    const sys::Duration rest = has_cgroup ? 0ms : (processor_time() - used) * kRestPerSample;
    next_sample_ = due_in(std::max({age / 8, rest, kShortestInterval}));
    const bool line_is_full = progress_.samples.points.size() >= kPointsPerLine;
    if (line_is_full || sys::now() >= next_save_) {
      meter_.read_totals();
      meter_.read_refusals();
      if (line_is_full) {
        std::vector<Json> lines = take_lines();
        lines.push_back(record::to_line(record::UsageSoFar{task_.step, task_.number, progress_.usage}));
        run_.record_lines(lines);
      }
      last_save_ = sys::now();
      // Without a cgroup, the list of members is all that a successor has to go by.
      next_save_ =
          last_save_ +
          std::min(age / 2, has_cgroup ? std::clamp<sys::Duration>(age / 8, 500ms, kLongestUnsaved) : 500ms);
      save();
    }
  }
  if (sys::now() >= next_look_) look_at_processes();
  return std::min({next_sample_, next_look_, sys::now() + (oom_source_->expects_kill() ? 2ms : kWakePeriod)});
}

void Recorder::hand_over() {
  note_oom_kills();
  sample(false);
  run_.record_lines(take_lines());
  save();
}

bool Recorder::saw_all_oom_kills(const record::TaskEnd& end) const {
  if (progress_.may_have_missed || run_.is_from_earlier_boot()) return false;
  OomEvidence evidence = oom_source_->evidence();
  evidence.explains_every_event &= !has_gap_;
  const Placement& placement = task_.placement();
  const auto count_others = [&](const cgroup::Path& where, std::optional<uint64_t> at_start) {
    if (evidence.has_counter || evidence.other_kills_nearby || !at_start) return;
    if (const auto kills = cgroup::read_oom_kills(cgroup::Cgroup{where}))
      evidence.other_kills_nearby = sys::minus(*kills, *at_start + progress_.oom_kills);
  };
  count_others(placement.parent_cgroup, placement.parent_kills);
  count_others({}, placement.machine_kills);
  return are_oom_kills_complete(evidence, end);
}

void Recorder::conclude(const std::optional<record::StopReason>& stopped_by,
                        const std::function<void(record::TaskEnd&)>& add_exit) {
  record::attempt([&] { note_oom_kills(); });
  record::attempt([&] { meter_.read_refusals(); });
  record::TaskEnd end = progress_.end.value_or(
      record::TaskEnd{.step = task_.step, .task = task_.number, .stopped_by = stopped_by});
  const auto* workload = task_.as<Workload>();
  const bool init_is_dead = workload == nullptr || !process::is_running(workload->init);
  if (workload != nullptr && !task_.dies_with_init() && !stopped_by && !progress_.end) {
    Leftovers leftovers;
    end.leftovers_complete = false;
    record::attempt([&] {
      leftovers = processes_->stop_leftovers();
      end.leftovers_complete = processes_->can_be_listed() && !(has_gap_ && leftovers.count == 0);
    });
    // A container's daemons can't outlive it, but are no finding either.
    leftovers.count -= std::erase_if(leftovers.named, [&](const record::NamedProcess& one) {
      return is_daemon_name(run_.state, one.name);
    });
    end.leftover_count = leftovers.count;
    end.leftovers = std::move(leftovers.named);
    for (record::NamedProcess& one : end.leftovers)
      one.name = recordable_name_of_leftover(run_.state.command_detail, one);
  }
  if (init_is_dead && !progress_.end) add_exit(end);
  if (end.leftover_count > 0) {
    progress_.end = end;
    record::attempt([&] { save(); });
  }
  // What the processes have used is lost with them.
  const bool are_few = end.leftover_count <= Leftovers::kFew;
  if (are_few) record::attempt([&] { sample(true); });
  if (!(task_.dies_with_init() && init_is_dead)) end.unkillable = processes_->kill_all(sys::now() + 10s);
  for (record::Unkillable& one : end.unkillable)
    one.name = recordable_name(run_.state.command_detail, one.name);
  if (!init_is_dead) add_exit(end);
  if (!are_few) record::attempt([&] { sample(true); });

  progress_.may_have_missed |= !record::attempt([&] { note_oom_kills(true); });
  record::attempt([&] { meter_.read_totals(); });
  end.usage = progress_.usage;
  end.uncounted_memory = progress_.uncounted_memory;
  end.memory_limit = progress_.mirror.own.memory;
  end.visible_memory_limit = progress_.mirror.written.value_or(Limits{}).memory;
  end.oom_kills_complete = saw_all_oom_kills(end);
  std::vector<Json> lines = take_lines();
  lines.push_back(record::to_line(record::Processes{task_.step, task_.number, log_.notable()}));
  lines.push_back(record::to_line(end));
  run_.record_lines(lines);
  if (end.leftover_count > 0 || !end.unkillable.empty()) {
    record::warn("job {}: step {} left {} processes behind; {} could not be killed",
                 sys::quote(run_.state.job), sys::quote(task_.step), end.leftover_count,
                 end.unkillable.size());
  }
}

}  // namespace jobhook::job
