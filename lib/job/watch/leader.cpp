#include "lib/job/watch/leader.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/job/end/teardown.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/trace/salvage.h"
#include "lib/job/usage/levels.h"
#include "lib/job/usage/observer.h"
#include "lib/job/usage/pace.h"

namespace jobhook::job {
namespace {

// Other hosts can tell that this one has died only by its record's silence.
constexpr sys::Duration kHeartbeat = 4min;

// The kernel adds up only those of a user's jobs that are beneath one cgroup.
bool shares_cap_with_job_elsewhere(const Run& run) {
  if (!run.state.user_memory || !run.state.tree) return false;
  return std::ranges::any_of(run.home()->runs().names(), [&](const std::string& name) {
    const auto other = Run::open(run.home(), name);
    return other && other->state.tree && other->state.tree->base != run.state.tree->base;
  });
}

void remove_extern_duties(Schedule& schedule) {
  for (const Duty duty : {Duty::kExternOomKills, Duty::kExternSample, Duty::kExternScan})
    schedule.remove(duty);
}

}  // namespace

Leader::Leader(Run& run, sys::FifoLock lock, Schedule& schedule)
    : run_{run}, lock_{std::move(lock)}, schedule_{schedule}, progress_{run.job_progress()} {
  const auto pace = [this] { return due_in(std::max<sys::Duration>((sys::now() - began_) / 4, 20ms)); };
  schedule_.add(Duty::kEnforce, Schedule::kNever, [this, pace] {
    if (!sampled_) return Schedule::kNever;
    const sys::Instant next = sampled_->enforce(run_, progress_);
    return sys::now() < began_ + 5s ? std::min(next, pace()) : next;
  });
  schedule_.add(Duty::kWarn, Schedule::kNever, [this] {
    return warner_.warn(run_,
                        [this](const auto& step, Precision precision) { return used_by(step, precision); });
  });
  schedule_.add(Duty::kLevels, pace(), [this, pace] {
    sample_levels();
    has_salvaged_trace_ = has_salvaged_trace_ || salvage_if_tracer_died(run_);
    return pace();
  });
  schedule_.add(Duty::kHeartbeat, began_ + kHeartbeat, [this] {
    // A running task's samples show as much, and take most of the room that a day may have.
    if (tasks_.empty() || (sys::now() - began_) % 1h < kHeartbeat) record_levels(true);
    return sys::now() + kHeartbeat;
  });
}

Leader::~Leader() {
  for (const Duty duty : {Duty::kEnforce, Duty::kWarn, Duty::kLevels, Duty::kHeartbeat})
    schedule_.remove(duty);
  remove_extern_duties(schedule_);
}

void Leader::follow_extern_step(const Task& adopted) {
  // Its cgroups are fixed for a recorder, and it may have gained one or lost its counters.
  if (extern_ && (extern_->task().level != adopted.level ||
                  extern_->task().placement().is_sampled() != adopted.placement().is_sampled())) {
    extern_->hand_over();
    remove_extern_duties(schedule_);
    extern_.reset();
  }
  tasks_[kExternId] = adopted;
  if (extern_) return extern_->refresh(adopted);
  TaskRecorder& recorder = extern_.emplace(run_, adopted, false);
  schedule_.add(
      Duty::kExternOomKills, {}, [&] { return recorder.note_oom_kills(); },
      [&](sys::PollSet& set) { recorder.add_to(set); });
  schedule_.add(Duty::kExternSample, recorder.first_sample(), [&] { return recorder.sample(); });
  schedule_.add(Duty::kExternScan, recorder.first_sample(), [&] { return recorder.scan(); });
}

void Leader::refresh() {
  sys::drain(lock_.fd());
  run_.reload();
  if (const auto adopted = run_.task(kExternId)) follow_extern_step(*adopted);
  // A tracked task's selector can change, so those tasks are read again.
  std::erase_if(tasks_, [](const auto& entry) {
    return entry.second.placement().selector() && entry.first != kExternId;
  });
  if (sampled_) sampled_->forget_limits();
  warner_.forget_steps();
  find_tasks();
  schedule_.hasten(Duty::kEnforce);
}

uint64_t Leader::used_by(const std::optional<std::string>& step, Precision precision) {
  if (sampled_) return sampled_->used_by(run_, step, precision);
  return read_counters(level_cgroup(run_, step), precision).value_or(Memory{}).used;
}

void Leader::find_tasks() {
  std::vector<std::string> ids = run_.task_ids();
  std::ranges::sort(ids);
  std::erase_if(tasks_, [&](const auto& entry) {
    return entry.first != kExternId && !std::ranges::binary_search(ids, entry.first);
  });
  bool has_lapsed = false;
  for (const std::string& id : ids) {
    auto task = tasks_.contains(id) || is_hold_id(id) ? std::nullopt : run_.task(id);
    if (task && !task->is<Reservation>()) tasks_.emplace(id, *task);
    has_lapsed |= task && task->is<Reservation>() && !run_.is_live(*task);
  }

  const auto is_sampled = [](const auto& entry) { return entry.second.placement().is_sampled(); };
  if (!sampled_ && (std::ranges::any_of(tasks_, is_sampled) || run_.state.allocation ||
                    shares_cap_with_job_elsewhere(run_))) {
    sampled_.emplace();
    schedule_.hasten(Duty::kEnforce);
  }
  if (sampled_) sampled_->follow(run_, tasks_);
  warner_.follow(run_, tasks_);
  schedule_.hasten(Duty::kWarn);
  if (has_lapsed) drop_lapsed_reservations(run_);
}

void Leader::sample_levels() {
  find_tasks();
  std::set<std::string> steps;
  for (const auto& [id, task] : tasks_) steps.insert(task.step);
  std::vector<Json> lines;
  std::erase_if(progress_.steps, [&](const auto& entry) {
    if (steps.contains(entry.first)) return false;
    lines.push_back(record::to_line(record::UsageSoFar{entry.first, std::nullopt, entry.second.usage}));
    return true;
  });
  run_.record_lines(lines);
  const JobProgress before = progress_;
  // A level with one task has that task's figures.
  if (tasks_.size() > steps.size()) {
    for (const std::string& step : steps) sample_cgroup(level_cgroup(run_, step), progress_.steps[step]);
  }
  const uint64_t used = progress_.job.last.used;
  if (!job_level_) job_level_ = level_cgroup(run_, std::nullopt).keep_files_open();
  sample_job(run_, job_level_, progress_.job);
  if (sampled_) progress_.job.last.used = used;  // The job's cgroup has only a part of it.
  // The last samples matter to others only as the start of a next, which an older pair serves as well.
  const auto has_same_usage = [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.usage == other.second.usage;
  };
  if (sampled_ || !lines.empty() || before.job.usage != progress_.job.usage ||
      !std::ranges::equal(before.steps, progress_.steps, has_same_usage))
    run_.save(progress_);
}

void Leader::record_levels(bool is_heartbeat) {
  std::vector<Json> lines;
  for (auto& [step, progress] : progress_.steps) {
    if (progress.usage.memory.peak) lines.push_back(record::to_line(step_usage(run_, step, progress)));
  }
  if (is_heartbeat) lines.push_back(record::to_line(job_usage(run_, progress_.job)));
  run_.record_lines(lines);
}

void Leader::resign() {
  if (run_.state.shm_dir) sample_job(run_, level_cgroup(run_, std::nullopt), progress_.job);
  if (extern_) extern_->hand_over();
  record_levels(false);
  if (progress_.job.usage.memory.peak || progress_.allocation_peak || run_.state.shm_dir)
    run_.save(progress_);
}

}  // namespace jobhook::job
