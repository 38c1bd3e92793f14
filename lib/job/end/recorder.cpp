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

constexpr size_t kPointsPerLine = 60;
constexpr size_t kMostStopped = 100;

// Unlike the time that has passed, it does not grow when the host is busy.
sys::Duration processor_time() { return std::chrono::microseconds{std::clock()}; }

TaskCgroups kept_open(TaskCgroups cgroups) {
  for (cgroup::Cgroup* each : {&cgroups.level, &cgroups.origin, &cgroups.counters}) each->keep_files_open();
  return cgroups;
}

// Reading each process's files may take only a small part of a CPU. A cgroup's counters miss nothing, so an
// older task that has them needs it seldom.
sys::Duration read_interval(sys::Duration age, sys::Duration cost, bool has_cgroup) {
  if (!has_cgroup) return cost * 10;
  return age < 10s ? cost * 20 : std::max<sys::Duration>(cost * 200, age < 30s ? 0s : 3s);
}

}  // namespace

TaskRecorder::TaskRecorder(Run& run, Task task, bool has_gap)
    : run_{run},
      task_{std::move(task)},
      has_gap_{has_gap},
      progress_{
          run.progress(task_.id).value_or(Progress{.samples = {.step = task_.step, .task = task_.number}})},
      cgroups_{kept_open(TaskCgroups{task_})},
      processes_{process_set_for(run, task_, cgroups_)},
      table_{run.state, task_, progress_.processes},
      witnesses_{OomWitnesses::of(run, task_, cgroups_, progress_.oom_kills)},
      meter_{task_, cgroups_, progress_, table_} {
  if (task_.is<HostCommand>()) shm_files_.emplace(task_.since);
  // A kill is counted here first and recorded second, so the last recorder may have died between the two.
  progress_.may_have_missed |= has_gap && progress_.oom_kills > 0;
  if (!progress_.samples.points.empty()) run_.record_lines(take_lines());
}

void TaskRecorder::refresh(const Task& task) {
  knows_limits_ = false;
  if (task.placement().selector() == task_.placement().selector()) return;
  save();  // The new set starts from the members that are saved.
  processes_ = process_set_for(run_, task, cgroups_);
  task_ = task;
}

void TaskRecorder::add_to(sys::PollSet& set) const {
  if (!witnesses_) return;
  witnesses_->add_to(set);
  table_.add_to(set);
}

sys::Instant TaskRecorder::first_sample() const {
  return std::max(task_.since + (cgroups_.counters ? kSettlingTime : 0ms), sys::now() + 10ms);
}

sys::Instant TaskRecorder::note_oom_kills(bool is_last) {
  if (!witnesses_) return sys::Instant::max();
  auto kills = witnesses_->new_kills(run_, *processes_, table_, progress_, is_last);
  // The victim's memory is free by now, so for a moment the others can be read.
  if (!kills.empty() && progress_.oom_kills < kMostKillsWithOthers &&
      witnesses_->room(0).value_or(1) > witnesses_->limit().value_or(0) / 16)
    record::attempt([&] { table_.scan(*processes_); });
  for (record::OomKill& kill : kills) {
    if (progress_.oom_kills++ < kMostKillsWithOthers) kill.others.emplace();
    table_.fill_in(kill);
  }
  if (!kills.empty()) {
    record::attempt([&] { checkpoint(); });
    for (const record::OomKill& kill : kills) record_oom_kill(run_, kill);
    apply_oom_policy(run_, task_.step);
  }
  return witnesses_->state().expects_kill(sys::now()) ? sys::now() + 2ms : sys::Instant::max();
}

void TaskRecorder::note_shm_users() {
  if (shm_files_) record::attempt([&] { shm_files_->note_users([&] { return processes_->list(); }); });
}

void TaskRecorder::read_processes() {
  note_shm_users();
  meter_.read_processes(run_, task_, *processes_);
  if (cgroups_.counters) return;
  progress_.members.clear();
  for (const process::Stat& stat : table_.members())
    progress_.members.emplace_back(stat.pid, stat.start_time);
}

sys::Instant TaskRecorder::scan() {
  // An idle task can still be given a process.
  constexpr sys::Duration kLongestUnread = 10s;
  const sys::Instant now = sys::now();
  const sys::Duration age = now - task_.since;
  const sys::Duration began = processor_time();
  if (witnesses_ && !std::exchange(knows_limits_, true)) witnesses_->reread_limits();
  const auto limit = witnesses_ ? witnesses_->limit() : std::nullopt;
  if (meter_.has_run() || now >= read_at_ + kLongestUnread) is_scan_owed_ = is_read_owed_ = true;
  const bool is_read_due =
      is_read_owed_ && now >= read_at_ + read_interval(age, read_cost_, bool{cgroups_.counters});
  const auto room =
      limit && (is_scan_owed_ || is_read_due) ? witnesses_->room(ReadGate::kAmpleRoom) : std::nullopt;
  if (!gate_.admits(room, witnesses_ ? witnesses_->state().event_at : sys::Instant::min(), now))
    return now + ReadGate::kSecondReading;

  std::exchange(is_scan_owed_, false) ? table_.scan(*processes_) : table_.note_no_change();
  const sys::Duration scan_cost = processor_time() - began;
  if (is_read_due) {
    meter_.note_reaper();
    read_processes();
    is_read_owed_ = false;
    read_at_ = now;
    read_cost_ = processor_time() - began;
  }

  const sys::Instant regular = due_in(sample_interval(age));
  const sys::Instant rested =
      now + (cgroups_.counters ? scan_cost * (age < 10s ? 20 : 200) : read_cost_ * 10);
  if (!limit) return std::max(regular, cgroups_.counters ? rested : std::min(rested, next_wake_up()));
  // Where the kernel may kill, a victim that lives half a second must be seen before it is too late to read
  // it, and one that is closing in on the limit is followed.
  if (table_.largest_growing() > *limit / 16)
    return std::min(regular, now + std::max<sys::Duration>(50ms, scan_cost * 10));
  const sys::Instant soon =
      std::min(regular, next_wake_up(kWakePeriod / (room && *room < ReadGate::kAmpleRoom ? 4 : 2)));
  return scan_cost < 2ms ? soon : std::max(soon, rested);
}

void TaskRecorder::checkpoint() {
  meter_.read_totals();
  meter_.read_refusals();
  save();
}

sys::Instant TaskRecorder::sample() {
  meter_.sample(false);
  const sys::Instant now = sys::now();
  const sys::Duration age = now - task_.since;
  // Without a cgroup, the list of members is all that a successor has to go by. No counter would tell it of a
  // new peak either.
  const bool is_urgent = !cgroups_.counters || progress_.usage.memory.peak_without_cache != saved_peak_;
  const sys::Duration longest_unsaved = is_urgent ? 500ms : std::clamp<sys::Duration>(age / 8, 500ms, 4s);
  const bool line_is_full = progress_.samples.points.size() >= kPointsPerLine;
  if (line_is_full) {
    meter_.read_totals();
    std::vector<Json> lines = take_lines();
    lines.push_back(record::to_line(record::UsageSoFar{task_.step, task_.number, progress_.usage}));
    run_.record_lines(lines);
  }
  if (line_is_full || now >= saved_at_ + std::min(age / 3, longest_unsaved)) checkpoint();
  return due_in(sample_interval(age));
}

record::BeforeStop TaskRecorder::describe_activity(std::optional<sys::Instant> since) {
  note_shm_users();
  return {task_.step, task_.number, table_.tree_of(processes_->list(), since, kMostStopped),
          sys::seconds(meter_.idle().idle_time(sys::now())),
          sys::seconds(meter_.idle().quiet_time(sys::now()))};
}

void TaskRecorder::save() {
  saved_at_ = sys::now();
  saved_peak_ = progress_.usage.memory.peak_without_cache;
  progress_.processes = table_.notable();
  run_.save_progress(task_.id, progress_);
}

std::vector<Json> TaskRecorder::take_lines() {
  std::vector<Json> lines;
  if (!progress_.samples.points.empty()) lines.push_back(record::to_line(progress_.samples));
  progress_.samples.points.clear();
  return lines;
}

void TaskRecorder::take_last_sample() {
  if (cgroups_.counters) meter_.sample(true);
  table_.scan(*processes_);
  read_processes();
  if (!cgroups_.counters) meter_.sample(true);
}

void TaskRecorder::hand_over() {
  note_oom_kills();
  meter_.sample(false);
  run_.record_lines(take_lines());
  save();
}

bool TaskRecorder::saw_all_oom_kills(const record::TaskEnd& end) const {
  if (progress_.may_have_missed || run_.is_from_earlier_boot()) return false;
  OomEvidence evidence = witnesses_ ? witnesses_->evidence() : OomEvidence{};
  evidence.explains_every_event &= !has_gap_;
  const Placement& placement = task_.placement();
  const auto count_others = [&](const cgroup::Path& where, std::optional<uint64_t> at_start) {
    if (evidence.has_counter || evidence.other_kills_nearby || !at_start) return;
    if (const auto kills = cgroup::read_oom_kills(cgroup::Cgroup{where}))
      evidence.other_kills_nearby = sys::minus(*kills, *at_start + progress_.oom_kills);
  };
  count_others(placement.nearby.parent, placement.nearby.in_parent);
  count_others({}, placement.nearby.in_machine);
  return are_oom_kills_complete(evidence, end);
}

void TaskRecorder::conclude(bool init_is_dead, const std::optional<record::StopReason>& stopped_by,
                            const std::function<void(record::TaskEnd&)>& add_exit) {
  const Workload* workload = task_.workload();

  const bool is_empty = task_.dies_with_init() && init_is_dead;
  const bool has_ended_whole = record::attempt([&] { note_oom_kills(is_empty); }) && is_empty;
  record::attempt([&] { meter_.read_refusals(); });
  record::TaskEnd end = progress_.end.value_or(
      record::TaskEnd{.step = task_.step, .task = task_.number, .stopped_by = stopped_by});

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
  if (are_few) record::attempt([&] { take_last_sample(); });
  if (!is_empty) end.unkillable = processes_->kill_all(sys::now() + 10s);
  for (record::Unkillable& one : end.unkillable)
    one.name = recordable_name(run_.state.command_detail, one.name);
  if (!init_is_dead) add_exit(end);
  if (!are_few) record::attempt([&] { take_last_sample(); });

  // No kill can come once all have died with init.
  if (!has_ended_whole) progress_.may_have_missed |= !record::attempt([&] { note_oom_kills(true); });
  record::attempt([&] { meter_.read_totals(); });
  if (shm_files_) record::attempt([&] { end.left_in_shm = shm_files_->left(cgroups_.counters); });
  end.usage = progress_.usage;
  end.uncounted_memory = progress_.uncounted_memory;
  end.memory_limit = progress_.mirror.own.memory;
  end.visible_memory_limit = progress_.mirror.written.value_or(Limits{}).memory;
  end.oom_kills_complete = saw_all_oom_kills(end);
  std::vector<Json> lines = take_lines();
  lines.push_back(record::to_line(record::Processes{task_.step, task_.number, table_.notable()}));
  lines.push_back(record::to_line(end));
  run_.record_lines(lines);
  if (end.leftover_count > 0 || !end.unkillable.empty()) {
    record::warn("job {}: step {} left processes behind ({} in all, of which {} could not be killed)",
                 sys::quote(run_.state.job), sys::quote(task_.step), end.leftover_count,
                 end.unkillable.size());
  }
}

}  // namespace jobhook::job
