#include "lib/job/watch/sampled_limits.h"

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <set>
#include "lib/cgroup/limits.h"
#include "lib/cgroup/memory_use.h"
#include "lib/job/end/stop.h"
#include "lib/job/model/admission.h"
#include "lib/job/model/ranking.h"
#include "lib/job/oom/record.h"
#include "lib/job/usage/describe.h"
#include "lib/job/usage/observer.h"
#include "lib/job/usage/pace.h"
#include "lib/process/meter.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

// An engine that has a systemd manager takes its containers out of the scheduler's cgroup.
void add_allocation(const Run& run, const Snapshot& seen, const std::map<std::string, RunAccount>& used,
                    const std::set<std::string>& runs, LimitContext& context) {
  const std::string& cgroup = run.state.allocation.value().cgroup;
  context.allocation = read_counters(cgroup::Cgroup::at(cgroup), seen.precision);
  if (!context.allocation) return;
  std::map<std::string, uint64_t> outside;
  context.is_within_allocation = true;
  for (const TaskReading& task : seen.tasks) {
    if (!runs.contains(task.run) || sys::is_within(task.cgroup, cgroup)) continue;
    const Memory& memory = used.at(task.run).tasks.at(task.id);
    *context.allocation += memory;
    outside[task.run] += memory.used;
    context.is_within_allocation &= task.run != run.name();
  }
  const auto largest = std::ranges::max_element(outside, {}, [](const auto& entry) {
    return std::pair{entry.second, entry.first};
  });
  context.is_largest_outside =
      largest != outside.end() && largest->first == run.name() && largest->second > 0;
}

void note_total(Progress& progress, const Memory& memory, bool is_exact) {
  progress.last.used = memory.used;
  if (!is_exact || memory.used == 0) return;
  record::raise(progress.usage.memory.peak, memory.used + memory.cache);
  record::raise(progress.usage.memory.peak_without_cache, memory.certain);
  record::raise(progress.usage.memory.swap_peak, memory.swap);
}

uint64_t shared_in(const Run& run, const LevelTotal& total,
                   std::map<process::SharedObject, uint64_t> objects) {
  if (const auto dir = total.step ? std::nullopt : measure_shm_dir(run))
    objects[{.space = dir->device}] = dir->bytes;
  uint64_t bytes = 0;
  for (const auto& [object, size] : objects) bytes += size;
  return std::max(bytes, total.memory.shared);
}

int64_t least_headroom(const std::vector<LevelTotal>& totals) {
  return std::ranges::min_element(totals, {}, &LevelTotal::headroom)->headroom();
}

}  // namespace

void SampledLimits::follow(const Run& run, const std::map<std::string, Task>& tasks) {
  std::erase_if(followed_, [&](const auto& entry) {
    const auto now = tasks.find(entry.first);
    return now == tasks.end() ||
           now->second.placement().selector() != entry.second.task.placement().selector();
  });
  for (const auto& [id, task] : tasks) {
    if (!followed_.contains(id)) followed_.emplace(id, Followed{task, process_set_for(run, task)});
  }
}

std::vector<LevelTotal> SampledLimits::measure(const Run& run, Precision precision) {
  const bool is_exact = precision == Precision::kExact;
  const auto freed_before = is_exact ? process::read_bytes_ever_freed() : std::nullopt;
  MemoryObserver observer{precision};
  observer.add_shm_dir(run);
  for (const auto& [id, followed] : followed_) {
    observer.add(run, followed.task, *followed.processes);
    if (!step_limits_.contains(followed.task.step))
      step_limits_[followed.task.step] = own_limits(run.step_of(followed.task));
  }
  // What the leaders of other jobs last saved is old, and may count a page many times.
  std::map<std::string, JobProgress> others;
  std::set<std::string> in_allocation{run.name()};
  for (const std::string& name : run.state.user_memory || run.state.allocation ? run.home()->runs().names()
                                                                               : std::vector<std::string>{}) {
    const auto other = name == run.name() ? std::nullopt : Run::open(run.home(), name);
    if (!other || other->state.founder == Founder::kScheduler) continue;
    if (run.state.user_memory) others[name] = other->job_progress();
    if (run.state.allocation && other->state.allocation == run.state.allocation) in_allocation.insert(name);
    if (in_allocation.contains(name) || (run.state.user_memory && is_exact)) observer.add(*other);
  }
  Snapshot seen = std::move(observer).finish();
  uint64_t own_freed = 0;
  for (const auto& [pid, reading] : seen.processes) own_freed += reading.share ? reading.share->freed : 0;
  if (freed_before) freed_by_others_ = sys::minus(*freed_before, own_freed);
  if (const auto freed =
          is_near_limit_ && freed_by_others_ && !is_exact ? process::read_bytes_ever_freed() : std::nullopt)
    seen.most_freed = sys::minus(*freed, *freed_by_others_);

  std::map<std::string, RunAccount> used = account(seen);
  LimitContext context{.step_limits = step_limits_};
  for (const auto& [id, followed] : followed_) {
    const Task& task = followed.task;
    if (task.limits.memory && task.placement().is_sampled())
      context.tasks.push_back(
          {id, task.step, own_limits(run.state, {{.requested = step_limits_[task.step]}}, task)});
  }
  for (const auto& [name, saved] : others) {
    const Memory memory = is_exact ? used[name].total : Memory{.used = saved.job.last.used};
    context.other_jobs += memory;
    if (saved.is_sampled) context.largest_other_job = std::max(context.largest_other_job, memory.used);
  }
  if (run.state.allocation) add_allocation(run, seen, used, in_allocation, context);
  allocation_ = context.allocation ? std::optional{context.allocation->certain} : std::nullopt;
  tasks_used_ = used[run.name()].tasks;
  return level_totals(run.state, used[run.name()], context);
}

uint64_t SampledLimits::used_by(const Run& run, const std::optional<std::string>& step, Precision precision) {
  const std::vector<LevelTotal> totals = measure(run, precision);
  const auto found = std::find_if(totals.rbegin(), totals.rend(),
                                  [&](const LevelTotal& total) { return total.step == step; });
  return found == totals.rend() ? 0 : found->memory.used;
}

// No measurement is of one instant: memory that one process freed during it, and another took, counts twice.
// And the kernel may have killed the largest process since, which must not cost the next largest its life.
bool SampledLimits::is_still_over(const Run& run, const LevelTotal& total) {
  const auto is_over = [&](Precision precision) {
    return std::ranges::any_of(measure(run, precision), [&](const LevelTotal& fresh) {
      return fresh.step == total.step && fresh.task == total.task && fresh.level == total.level &&
             (precision == Precision::kExact ? fresh.headroom() < 0 : fresh.is_certainly_over());
    });
  };
  return is_over(Precision::kRough) || is_over(Precision::kExact);
}

uint64_t SampledLimits::largest_capped(const LevelTotal& total) const {
  uint64_t largest = 0;
  for (const auto& [id, followed] : followed_) {
    if (!total.includes(followed.task)) continue;
    const cgroup::Cgroup cgroup = followed.processes->counters();
    const auto limit = cgroup::read_memory_limit(cgroup);
    // Not read again: after a kill by the kernel, the total would seem to be someone else's.
    const auto used = tasks_used_.find(id);
    if (limit && limit <= total.limits.memory && used != tasks_used_.end())
      largest = std::max(largest, used->second.used);
  }
  return largest;
}

void SampledLimits::kill_largest(Run& run, const LevelTotal& total, const std::vector<LevelTotal>& totals) {
  std::vector<Candidate> candidates;
  std::vector<process::Stat> all;
  std::vector<const Followed*> owners;
  std::map<process::SharedObject, uint64_t> shared;
  for (const auto& [id, followed] : followed_) {
    if (!total.includes(followed.task)) continue;
    const auto listed = followed.processes->list();
    std::map<pid_t, uint64_t> unmapped;
    for (const process::SharedUse& use : followed.processes->shared_memory(listed, false)) {
      unmapped[use.holder] += use.bytes;
      shared[use.object] = use.bytes;
    }
    for (const process::Stat& stat : listed) {
      const process::Resident resident = process::read_resident(stat);
      candidates.push_back({stat, resident.anonymous + std::max(resident.shared, unmapped[stat.pid])});
      all.push_back(stat);
      owners.push_back(&followed);
    }
  }
  const auto chosen = choose_victim(candidates);
  const auto victim = chosen ? owners[*chosen]->processes->open(candidates[*chosen].stat) : std::nullopt;
  if (!victim || !is_still_over(run, total)) return;
  const Task& task = owners[*chosen]->task;
  record::OomKill kill{.step = task.step,
                       .task = task.number,
                       .limit_level = total.level,
                       .limit = total.limits.memory,
                       .pid = victim->pid(),
                       .name = victim->stat().name,
                       .killed_by = record::Killer::kJobhook,
                       .shared_memory = shared_in(run, total, shared)};
  record::attempt([&] {
    record::Process described = describe_process(victim->stat(), run.state.command_detail);
    kill.argv = std::move(described.argv);
    kill.role = std::move(described.role);
    kill.memory = described.resident;
    kill.memory_is_sampled = false;
    if (kills_++ < kMostKillsWithOthers) add_largest_others(run, all, kill);
  });
  for (const LevelTotal& level : totals) {
    if (level.step && !level.task) kill.held[*level.step] = level.memory.certain;
  }
  {
    // The victim's watcher must not end the record before the kill is in it. It needs this lock for that.
    const auto lock = run.try_lock(0s);
    if (!lock) record_oom_kill(run, kill);
    if (!victim->signal(SIGKILL)) return;
    if (lock) record_oom_kill(run, kill);
  }
  apply_oom_policy(run, kill.step);
}

sys::Instant SampledLimits::enforce(Run& run, JobProgress& progress) {
  const sys::Instant start = sys::now();
  std::vector<LevelTotal> totals = measure(run, Precision::kRough);
  const sys::Duration rough_cost = sys::now() - start;
  bool is_exact = std::ranges::all_of(
      followed_, [](const auto& entry) { return bool{entry.second.processes->counters()}; });
  // An exact measure takes 13 ms for each GiB, in which a process can take another 30 MiB.
  const bool is_in_doubt =
      std::ranges::any_of(totals, [](const LevelTotal& total) { return total.headroom() < 0; }) &&
      std::ranges::none_of(totals, &LevelTotal::is_certainly_over);
  // One task's own figures already give the peaks of a job that has no other.
  const uint64_t rough = totals.back().memory.used;
  const bool is_peak_due = start >= peak_expires_ || rough > most_at_peak_ + most_at_peak_ / 8;
  const bool needs_peak =
      !is_exact && is_peak_due && (followed_.size() > 1 || run.state.shm_dir || !freed_by_others_);
  const bool is_measured = is_in_doubt || (needs_peak && least_headroom(totals) >= 0);
  if (is_measured) {
    totals = measure(run, Precision::kExact);
    is_exact = true;
    most_at_peak_ = std::max(most_at_peak_, rough);
    peak_expires_ = start + (sys::now() - start) * 100;
  }
  for (const LevelTotal& total : totals) {
    if (total.step && !total.task) note_total(progress.steps[*total.step], total.memory, is_exact);
  }
  note_total(progress.job, totals.back().memory, is_exact);
  progress.is_sampled = true;
  record::raise(progress.allocation_peak, allocation_);

  const sys::Duration interval =
      sampling_interval(least_headroom(totals), is_in_doubt ? sys::now() - start : rough_cost);
  is_near_limit_ = interval < 100ms;
  if (least_headroom(totals) >= 0) {
    over_since_.reset();
    return interval < kWakePeriod ? sys::now() + interval : next_wake_up();
  }
  if (!over_since_) over_since_ = start;
  std::vector<LevelTotal> proved = totals;
  if (!is_measured) std::erase_if(proved, std::not_fn(&LevelTotal::is_certainly_over));
  if (const auto over = level_to_relieve(
          proved, [&](const LevelTotal& total) { return largest_capped(total); }, start - *over_since_)) {
    record::raise(progress.job.usage.memory.peak_without_cache, totals.back().memory.certain);
    record::raise(progress.job.usage.memory.peak, totals.back().memory.certain);
    kill_largest(run, *over, totals);
  }
  return sys::now() + sampling_interval(0, {});
}

}  // namespace jobhook::job
