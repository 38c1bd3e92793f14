#include "lib/job/watch/sampled_limits.h"

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/cgroup/limits.h"
#include "lib/cgroup/memory_use.h"
#include "lib/job/end/stop.h"
#include "lib/job/model/admission.h"
#include "lib/job/model/ranking.h"
#include "lib/job/oom/record.h"
#include "lib/job/usage/describe.h"
#include "lib/process/meter.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

// What their leaders last saved is old, and may count a page many times.
void add_other_jobs(const Run& run, MemoryFacts& facts, bool must_be_fresh) {
  for (const std::string& name : run.home()->runs().names()) {
    const auto other = name == run.name() ? std::nullopt : Run::open(run.home(), name);
    if (!other) continue;
    const JobProgress progress = other->job_progress();
    const uint64_t used = must_be_fresh ? measure_afresh(*other) : progress.job.last.used;
    facts.other_jobs += used;
    if (progress.is_sampled) facts.largest_other_job = std::max(facts.largest_other_job, used);
  }
}

// An engine that has a systemd manager takes its containers out of the scheduler's cgroup.
uint64_t used_outside_allocation(const Run& run) {
  Measurement measurement;
  uint64_t used = 0;
  for (const Task& task : run.started_tasks()) {
    const std::string cgroup = task.placement().is_sampled() ? task.placement().origin.memory() : task.level;
    if (!sys::is_within(cgroup, run.state.allocation.value().cgroup))
      used += process_set_for(run, task)->memory(measurement).used;
  }
  return used;
}

void add_allocation(const Run& run, MemoryFacts& facts) {
  const auto inside = cgroup::read_memory(cgroup::Cgroup::at(run.state.allocation.value().cgroup));
  if (!inside) return;
  const uint64_t own = used_outside_allocation(run);
  facts.allocation = inside->without_cache() + own;
  facts.is_largest_outside = own > 0;
  for (const std::string& name : run.home()->runs().names()) {
    const auto other = name == run.name() ? std::nullopt : Run::open(run.home(), name);
    if (!other || other->state.allocation != run.state.allocation) continue;
    const uint64_t used = used_outside_allocation(*other);
    *facts.allocation += used;
    facts.is_largest_outside &= std::pair{own, run.name()} > std::pair{used, name};
  }
}

void note_total(Progress& progress, const Memory& memory, bool is_exact) {
  progress.last.used = memory.used;
  if (!is_exact || memory.used == 0) return;
  record::raise(progress.usage.memory.peak, memory.used + memory.cache);
  record::raise(progress.usage.memory.peak_without_cache, memory.used);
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
    return now == tasks.end() || now->second.placement().selector != entry.second.task.placement().selector;
  });
  for (const auto& [id, task] : tasks) {
    if (!followed_.contains(id)) followed_.emplace(id, Followed{task, process_set_for(run, task)});
  }
}

std::vector<LevelTotal> SampledLimits::measure(const Run& run, Measurement& measurement) {
  MemoryFacts facts{.shm_bytes = measurement.shm_dir.value_or(shm::DirUse{}).bytes};
  // Containers first: one that a host command runs directly is among that command's descendants too.
  for (const bool containers_turn : {true, false}) {
    for (const auto& [id, followed] : followed_) {
      const Task& task = followed.task;
      if (task.is<Container>() != containers_turn) continue;
      const Placement& placement = task.placement();
      const bool is_in_other_task = placement.is_sampled() && run.state.tree &&
                                    sys::is_within(placement.origin.memory(), run.state.tree->job);
      facts.tasks.push_back({task.step, followed.processes->memory(measurement), is_in_other_task});
      if (!step_limits_.contains(task.step)) step_limits_[task.step] = own_limits(run.step_of(task));
    }
  }
  facts.step_limits = step_limits_;
  if (run.state.user_memory) add_other_jobs(run, facts, measurement.counts_pages_once);
  if (run.state.allocation) add_allocation(run, facts);
  allocation_ = facts.allocation;
  return add_up(run.state, facts);
}

uint64_t SampledLimits::used_by(const Run& run, const std::optional<std::string>& step,
                                bool counts_pages_once) {
  Measurement measurement{.counts_pages_once = counts_pages_once, .shm_dir = measure_shm_dir(run)};
  const std::vector<LevelTotal> totals = measure(run, measurement);
  const auto found = std::find_if(totals.rbegin(), totals.rend(),
                                  [&](const LevelTotal& total) { return total.step == step; });
  return found == totals.rend() ? 0 : found->memory.used;
}

// No measurement is of one instant: memory that one process freed during it, and another took, counts twice.
// And the kernel may have killed the largest process since, which must not cost the next largest its life.
bool SampledLimits::is_still_over(const Run& run, const LevelTotal& total) {
  Measurement exact{.shm_dir = measure_shm_dir(run)};
  return std::ranges::any_of(measure(run, exact), [&](const LevelTotal& fresh) {
    return fresh.step == total.step && fresh.level == total.level && fresh.headroom() < 0;
  });
}

uint64_t SampledLimits::largest_capped(const LevelTotal& total) const {
  uint64_t largest = 0;
  for (const auto& [id, followed] : followed_) {
    if (total.step && followed.task.step != *total.step) continue;
    const cgroup::Cgroup cgroup = followed.processes->counters();
    const auto limit = cgroup::read_memory_limit(cgroup);
    const auto use = limit && limit <= total.limits.memory ? cgroup::read_memory(cgroup) : std::nullopt;
    if (use) largest = std::max(largest, use->without_cache());
  }
  return largest;
}

void SampledLimits::kill_largest(Run& run, const LevelTotal& total, const std::vector<LevelTotal>& totals) {
  std::vector<Candidate> candidates;
  std::vector<process::Stat> all;
  std::vector<const Followed*> owners;
  std::map<process::SharedObject, uint64_t> shared;
  for (const auto& [id, followed] : followed_) {
    if (total.step && followed.task.step != *total.step) continue;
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
                       .killed_by = "jobhook",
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
    if (level.step) kill.held[*level.step] = level.memory.used;
  }
  {
    // So that the victim's watcher can't end the record before the kill is in it.
    auto lock = run.try_lock(0s);
    if (!lock) {
      // It must not grow meanwhile. But a parent such as `su` stops with its child, so this is the last
      // resort.
      victim->signal(SIGSTOP);
      record::attempt([&] { lock = run.lock(); });
    }
    if (!victim->signal(SIGKILL)) return;
    record_oom_kill(run, kill);
  }
  apply_oom_policy(run, kill.step);
  static_cast<void>(victim->wait_for_exit(sys::now() + 1s));
}

sys::Instant SampledLimits::enforce(Run& run, JobProgress& progress) {
  const sys::Instant start = sys::now();
  const auto shm_dir = measure_shm_dir(run);
  Measurement rough{.counts_pages_once = false, .shm_dir = shm_dir};
  std::vector<LevelTotal> totals = measure(run, rough);
  bool is_exact = std::ranges::all_of(
      followed_, [](const auto& entry) { return bool{entry.second.processes->counters()}; });
  // One task's own figures already give the peaks of a job that has no other.
  const bool needs_peak = !is_exact && start >= next_exact_ && (followed_.size() > 1 || shm_dir);
  if (least_headroom(totals) < 0 || needs_peak) {
    Measurement exact{.shm_dir = measure_shm_dir(run), .known_objects = rough.known_objects};
    totals = measure(run, exact);
    is_exact = true;
    next_exact_ = start + (sys::now() - start) * 100;
  }
  for (const LevelTotal& total : totals) {
    if (total.step) note_total(progress.steps[*total.step], total.memory, is_exact);
  }
  note_total(progress.job, totals.back().memory, is_exact);
  progress.is_sampled = true;
  record::raise(progress.allocation_peak, allocation_);

  const auto over =
      std::ranges::find_if(totals, [](const LevelTotal& total) { return total.headroom() < 0; });
  if (over == totals.end()) {
    over_since_.reset();
    return sys::now() + sampling_interval(least_headroom(totals), sys::now() - start);
  }
  if (!over_since_) over_since_ = start;
  if (!is_left_to_kernel(*over, largest_capped(*over), start - *over_since_))
    kill_largest(run, *over, totals);
  return sys::now() + sampling_interval(0, {});
}

}  // namespace jobhook::job
