#include "lib/job/watch/sampled_limits.h"

#include <csignal>
#include <set>

#include "lib/job/state/levels.h"
#include "lib/job/watch/oom_record.h"
#include "lib/record/log.h"
#include "lib/sys/file.h"

namespace jobhook::job {
namespace {

// The next sample comes before a process that grew this fast could reach the limit.
constexpr double kFastestGrowth = 2.0 * (1 << 30);
constexpr sys::Duration kShortestGap = 5ms;
constexpr sys::Duration kLongestGap = 950ms;

struct OtherJobs {
  uint64_t total = 0;
  uint64_t largest = 0;  // Of those that are sampled.
};

OtherJobs held_by_other_jobs(const Run& run) {
  OtherJobs others;
  for (const std::string& name : run.home()->runs().names()) {
    const auto other = name == run.name() ? std::nullopt : Run::open(run.home(), name);
    const JobProgress progress = other ? other->job_progress() : JobProgress{};
    others.total += progress.job.last.held;
    if (progress.is_sampled) others.largest = std::max(others.largest, progress.job.last.held);
  }
  return others;
}

void note_holding(Progress& progress, const Holding& holding, bool is_exact) {
  progress.last.held = holding.held;
  if (!is_exact || holding.held == 0) return;
  record::raise(progress.usage.memory.peak, holding.held + holding.cache);
  record::raise(progress.usage.memory.peak_without_cache, holding.held);
  record::raise(progress.usage.memory.swap_peak, holding.swap);
}

}  // namespace

int64_t SampledLimits::Total::headroom() const {
  if (!limits.memory) return INT64_MAX;
  const uint64_t excess_swap = limits.swap ? holding.swap - std::min(holding.swap, *limits.swap) : 0;
  return static_cast<int64_t>(*limits.memory) - static_cast<int64_t>(holding.held + excess_swap);
}

void SampledLimits::follow(const Run& run, const std::map<std::string, TaskState>& tasks) {
  std::erase_if(followed_, [&](const auto& entry) {
    const auto now = tasks.find(entry.first);
    return now == tasks.end() || now->second.marks != entry.second.task.marks;
  });
  for (const auto& [id, task] : tasks) {
    if (!followed_.contains(id)) followed_.emplace(id, Followed{task, Members{run, task}});
  }
}

// A container that a host command runs directly is among that command's descendants too.
void SampledLimits::share_out_processes() {
  std::set<pid_t> taken;
  for (const bool containers_turn : {true, false}) {
    for (auto& [id, followed] : followed_) {
      if (followed.task.placement != Placement::kNoCgroup ||
          (followed.task.kind == Kind::kContainer) != containers_turn)
        continue;
      followed.processes = followed.members.list();
      std::erase_if(followed.processes,
                    [&](const process::Stat& stat) { return !taken.insert(stat.pid).second; });
    }
  }
}

std::vector<SampledLimits::Total> SampledLimits::add_up(const Run& run,
                                                        const std::optional<shm::AreaUse>& area) {
  std::map<std::string, Holding> steps;
  Holding job;
  for (const auto& [id, followed] : followed_) {
    const TaskState& task = followed.task;
    steps[task.step] += followed.holding;
    // A container with no cgroup of its own may be in that of the command that ran it.
    const bool is_counted = task.placement == Placement::kNoCgroup && run.state.tree &&
                            sys::is_within(task.leaf.path().value_or(""), run.state.tree->job);
    if (!is_counted) job += followed.holding;
  }
  std::vector<Total> totals;
  for (const auto& [step, holding] : steps) {
    if (!step_limits_.contains(step)) step_limits_[step] = limits_of(run.step(step).value_or(StepState{}));
    totals.push_back({"step", step, holding, step_limits_[step]});
  }
  // The tasks' cgroups may already have been charged for some of it.
  if (area) job.held += area->bytes - std::min(area->bytes, job.shared);
  if (run.state.user_memory) {
    // Each job has a leader of its own, and only that of the largest kills.
    const OtherJobs others = held_by_other_jobs(run);
    const Holding all{.held = job.held + others.total};
    if (job.held >= others.largest)
      totals.push_back({"user", std::nullopt, all, {.memory = run.state.user_memory}});
  }
  const cgroup::Limits limits = limits_of(run.state);
  totals.push_back({limits.memory == run.state.memory ? "job" : "outside", std::nullopt, job, limits});
  return totals;
}

void SampledLimits::kill_largest(Run& run, const Total& total, const std::vector<Total>& totals) {
  Followed* owner = nullptr;
  process::Stat largest;
  uint64_t most = 0;
  for (auto& [id, followed] : followed_) {
    if (total.step && followed.task.step != *total.step) continue;
    for (const process::Stat& stat : followed.members.list()) {
      // Memory that is on its way back calls for no second victim.
      if (!stat.is_dead() && stat.is_being_killed() && stat.state != 'D') return;
      const uint64_t held = stat.is_being_killed() ? 0 : process::read_resident(stat).without_cache();
      if (held <= most) continue;
      most = held;
      largest = stat;
      owner = &followed;
    }
  }
  const auto victim = owner != nullptr ? owner->members.open(largest) : std::nullopt;
  if (!victim) return;
  record::OomKill kill{.step = owner->task.step,
                       .task = owner->task.number,
                       .limit_level = total.level,
                       .limit = total.limits.memory,
                       .pid = victim->pid(),
                       .name = victim->stat().name,
                       .killed_by = "jobhook"};
  for (const Total& level : totals) {
    if (level.step) kill.held[*level.step] = level.holding.held;
  }
  {
    // So that the victim's watcher can't end the record before the kill is in it. It must not grow meanwhile.
    victim->signal(SIGSTOP);
    std::optional<sys::Lock> lock;
    record::attempt([&] { lock = run.lock(); });
    if (!victim->signal(SIGKILL)) return;
    record_oom_kill(run, kill);
  }
  apply_oom_policy(run, kill.step);
  static_cast<void>(victim->wait_for_exit(sys::now() + 1s));
}

sys::Instant SampledLimits::enforce(Run& run, JobProgress& progress) {
  const sys::Instant start = sys::now();
  const auto area = measure_area(run);
  bool is_exact = true;
  share_out_processes();
  for (auto& [id, followed] : followed_) {
    if (followed.task.placement == Placement::kNoCgroup) {
      followed.holding = resident_holding(followed.processes);
      is_exact = false;
    } else {
      followed.holding =
          holding_of(cgroup::read_memory(metered_group(followed.task)).value_or(cgroup::MemoryUse{}));
    }
  }
  std::vector<Total> totals = add_up(run, area);
  const auto least_headroom = [&] {
    return std::ranges::min_element(totals, {}, &Total::headroom)->headroom();
  };
  // One task's own figures already give the peaks of a job that has no other.
  const bool needs_peak = start >= next_exact_ && (followed_.size() > 1 || area);
  if (!is_exact && (least_headroom() < 0 || needs_peak)) {
    for (auto& [id, followed] : followed_) {
      if (followed.task.placement == Placement::kNoCgroup)
        followed.holding = proportional_holding(followed.processes, area);
    }
    totals = add_up(run, area);
    is_exact = true;
    next_exact_ = start + (sys::now() - start) * 100;
  }
  for (const Total& total : totals) {
    if (total.step) note_holding(progress.steps[*total.step], total.holding, is_exact);
  }
  note_holding(progress.job, totals.back().holding, is_exact);
  progress.is_sampled = true;

  // The lowest level first, as the kernel would find it.
  const auto over = std::ranges::find_if(totals, [](const Total& total) { return total.headroom() < 0; });
  if (over != totals.end()) {
    kill_largest(run, *over, totals);
    return sys::now() + kShortestGap;
  }
  const double seconds_away = std::min(static_cast<double>(least_headroom()) / kFastestGrowth, 1.0);
  const auto gap = std::chrono::duration_cast<sys::Duration>(std::chrono::duration<double>{seconds_away});
  return sys::now() + std::clamp(std::max(gap, (sys::now() - start) * 3), kShortestGap, kLongestGap);
}

}  // namespace jobhook::job
