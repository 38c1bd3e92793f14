#include "lib/job/watch/observer.h"

#include <csignal>
#include <ctime>

#include "lib/job/watch/oom_record.h"
#include "lib/job/watch/pace.h"
#include "lib/record/log.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr sys::Duration kShortestInterval = 10ms;
constexpr sys::Duration kLongestUnsaved = 4s;
constexpr sys::Duration kAlertInterval = 2ms;
constexpr sys::Duration kKillPatience = 10s;
constexpr size_t kPointsPerLine = 60;
constexpr int kRestPerSample = 10;

// Unlike the time that has passed, it does not grow when the host is busy.
sys::Duration processor_time() { return std::chrono::microseconds{std::clock()}; }

}  // namespace

Observer::Observer(Run& run, TaskState task, bool has_gap)
    : run_{run},
      task_{std::move(task)},
      has_gap_{has_gap},
      progress_{
          run.progress(task_.id).value_or(Progress{.samples = {.step = task_.step, .task = task_.number}})},
      members_{run, task_},
      meter_{task_, progress_},
      next_sample_{sys::now() + kShortestInterval} {
  if (task_.placement != Placement::kNoCgroup || (task_.marks && task_.surroundings))
    witness_.emplace(run, task_, progress_.oom_kills);
  // A kill is counted here first and recorded second, so the last observer may have died between the two.
  progress_.may_have_missed |= has_gap && progress_.oom_kills > 0;
  if (!progress_.samples.points.empty()) run_.record(take_lines());
}

void Observer::add_to(sys::PollSet& set) const {
  if (witness_) witness_->add_to(set);
}

void Observer::note_leaf_limit(std::optional<uint64_t> memory) {
  if (witness_ && memory) witness_->note_leaf_limit(*memory);
}

void Observer::note_oom_kills() {
  const auto kills = witness_ ? witness_->look(run_, members_) : std::vector<record::OomKill>{};
  if (kills.empty()) return;
  progress_.oom_kills += kills.size();
  record::attempt([&] { run_.save_progress(task_.id, progress_); });
  for (const record::OomKill& kill : kills) record_oom_kill(run_, kill);
  apply_oom_policy(run_, task_.step);
  next_sample_ = next_save_ = sys::now();
}

void Observer::sample(bool is_last) {
  auto processes = meter_.sample(run_, members_, is_last);
  if (processes && task_.marks) {
    progress_.members.clear();
    for (const process::Stat& stat : *processes) progress_.members.emplace_back(stat.pid, stat.start_time);
  }
  if (processes && witness_ && !is_last) witness_->watch(std::move(*processes));
}

std::vector<Json> Observer::take_lines() {
  std::vector<Json> lines;
  if (!progress_.samples.points.empty()) lines.push_back(record::to_line(progress_.samples));
  progress_.samples.points.clear();
  return lines;
}

sys::Instant Observer::tick() {
  note_oom_kills();
  if (sys::now() >= next_sample_) {
    const sys::Duration used = processor_time();
    const auto peak = progress_.usage.memory.peak_without_cache;
    sample(false);
    // No counter would tell a successor of it.
    if (progress_.usage.memory.peak_without_cache != peak)
      next_save_ = std::min(next_save_, last_save_ + 500ms);
    // Short tasks are sampled often, or there would be nothing to say of them. But with no cgroup each sample
    // reads every process, and leftovers live on until it is over.
    const sys::Duration age = sys::now() - task_.since;
    const sys::Duration rest =
        task_.placement == Placement::kNoCgroup ? (processor_time() - used) * kRestPerSample : 0ms;
    next_sample_ = due_in(std::max({age / 8, rest, kShortestInterval}));
    const bool line_is_full = progress_.samples.points.size() >= kPointsPerLine;
    if (line_is_full || sys::now() >= next_save_) meter_.read_totals();
    if (line_is_full) {
      std::vector<Json> lines = take_lines();
      lines.push_back(record::to_line(record::UsageSoFar{task_.step, task_.number, progress_.usage}));
      run_.record(lines);
    }
    if (line_is_full || sys::now() >= next_save_) {
      last_save_ = sys::now();
      // Without a cgroup, the list of members is all that a successor has to go by.
      const sys::Duration longest =
          task_.marks ? 500ms : std::clamp<sys::Duration>(age / 8, 500ms, kLongestUnsaved);
      next_save_ = last_save_ + std::min(age / 2, longest);
      run_.save_progress(task_.id, progress_);
    }
  }
  return witness_ && witness_->is_alert() ? std::min(next_sample_, sys::now() + kAlertInterval)
                                          : next_sample_;
}

void Observer::hand_over() {
  note_oom_kills();
  sample(false);
  run_.record(take_lines());
  run_.save_progress(task_.id, progress_);
}

bool Observer::saw_all_oom_kills(const record::TaskEnd& end) const {
  if (progress_.may_have_missed || run_.is_from_earlier_boot()) return false;
  const bool counter_went_with_leaf =
      cgroup::host_version() == cgroup::Version::kV1 && !task_.leaf && !task_.is_moved;
  if (witness_ && witness_->has_counter() && !counter_went_with_leaf) return true;
  // On v1 every shortage is announced, though one that ends init can be taken for the cgroup's removal.
  const bool init_lived_on = end.stopped_by || end.exit_code.value_or(128 + SIGKILL) != 128 + SIGKILL;
  if (witness_ && !has_gap_ && init_lived_on && cgroup::host_version() == cgroup::Version::kV1 &&
      witness_->has_seen_all())
    return true;
  const auto around = task_.kills_around ? cgroup::read_oom_kills(task_.surroundings) : std::nullopt;
  return around && *around <= *task_.kills_around + progress_.oom_kills;
}

void Observer::conclude(const std::optional<record::StopReason>& stopped_by,
                        const std::function<void(record::TaskEnd&)>& add_exit) {
  record::attempt([&] { note_oom_kills(); });
  record::TaskEnd end = progress_.end.value_or(
      record::TaskEnd{.step = task_.step, .task = task_.number, .stopped_by = stopped_by});
  const bool init_is_dead = !task_.init || !process::is_running(*task_.init);
  const bool can_have_leftovers = task_.kind != Kind::kExtern && !task_.has_own_pids && !stopped_by;
  if (can_have_leftovers && !progress_.end) {
    Members::Census census = members_.take_census();
    end.leftovers_complete = members_.can_be_listed() && !(has_gap_ && census.count == 0);
    end.leftover_count = census.count;
    end.leftovers = std::move(census.named);
  }
  if (init_is_dead && !progress_.end) add_exit(end);
  if (end.leftover_count > 0) {
    progress_.end = end;
    record::attempt([&] { run_.save_progress(task_.id, progress_); });
  }
  // What the processes have used is lost with them.
  const bool are_few = end.leftover_count <= Members::Census::kFew;
  if (are_few) sample(true);
  if (!(task_.has_own_pids && init_is_dead)) end.unkillable = members_.kill_all(sys::now() + kKillPatience);
  if (!init_is_dead) add_exit(end);
  if (!are_few) sample(true);

  record::attempt([&] { note_oom_kills(); });
  meter_.read_totals();
  end.usage = progress_.usage;
  end.oom_kills_complete = saw_all_oom_kills(end);
  std::vector<Json> lines = take_lines();
  lines.push_back(record::to_line(end));
  run_.record(lines);
  if (end.leftover_count > 0 || !end.unkillable.empty()) {
    record::warn("job {}: step {} left {} processes behind; {} could not be killed",
                 sys::quote(run_.state.job), sys::quote(task_.step), end.leftover_count,
                 end.unkillable.size());
  }
}

}  // namespace jobhook::job
