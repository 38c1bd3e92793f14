#include "lib/job/usage/meter.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "lib/cgroup/counters.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/usage/levels.h"
#include "lib/job/usage/observer.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

// A runtime or `su` hides a little for a moment, which is not worth a word.
constexpr uint64_t kLeastUncertain = uint64_t{16} << 20;

// With points this far apart, a day of one task takes less than 1 MiB.
constexpr sys::Duration kLongestBetweenPoints = 4s;

uint64_t milliseconds(double seconds) { return static_cast<uint64_t>(seconds * 1000); }

}  // namespace

Meter::Meter(const Task& task, const TaskCgroups& cgroups, Progress& progress, ProcessTable& table)
    : progress_{progress},
      table_{table},
      cgroup_{cgroups.counters},
      leaf_{cgroups.leaf(task)},
      is_in_tree_{!task.placement().is_sampled()},
      noted_cpu_seconds_{progress.usage.cpu.seconds().value_or(0)},
      started_{task.since},
      last_sample_{sys::now()},
      memory_read_at_{last_sample_},
      integrated_to_{last_sample_},
      last_peak_{progress.usage.memory.peak_without_cache.value_or(0)} {
  if (!task.is<Container>()) return;
  reaped_.emplace(task.workload()->init);
  totals_.await_exit(task.workload()->init.pid);
}

void Meter::read_processes(const Run& run, const Task& task, ProcessSet& processes) {
  const std::vector<process::Stat> listed = table_.members();
  if (!cgroup_) measure(run, task, processes, listed);

  record::Usage& usage = progress_.usage;
  const pid_t init = task.workload() != nullptr ? task.workload()->init.pid : 0;
  uint64_t virtual_bytes = 0;
  for (const process::Stat& stat : listed)
    virtual_bytes += stat.pid == init && stat.has_not_executed() ? 0 : stat.virtual_bytes;
  for (const auto& [stat, resident] : table_.read_peaks()) {
    if (resident.virtual_peak > 0)
      record::raise(usage.memory.virtual_peak, std::max(virtual_bytes, resident.virtual_peak));
    if (cgroup_ || resident.peak == 0) continue;
    record::raise(usage.memory.peak, resident.peak);
    if (!table_.has_seen_freed())
      record::raise(usage.memory.peak_without_cache,
                    sys::minus(resident.peak, resident.file + resident.shared));
  }
  record::raise(usage.process_peak,
                std::max<uint64_t>(std::ranges::count(listed, false, &process::Stat::is_dead), 1));

  totals_.update(listed, [&](pid_t pid) { return table_.has_rested(pid); });
  const ProcessTotals::Figures sum = totals_.sum();
  record::Usage seen;
  if (sum.io) seen.io = {sum.io->read_chars, sum.io->written_chars};
  if (!cgroup_has_cpu_ && (usage.memory.peak || sum.io || sum.user_ticks > 0))
    seen.cpu = {process::seconds_of_ticks(sum.user_ticks), process::seconds_of_ticks(sum.system_ticks)};
  record::raise(usage, seen);
}

void Meter::measure(const Run& run, const Task& task, ProcessSet& processes,
                    const std::vector<process::Stat>& listed) {
  constexpr int kRest = 2000;
  uint64_t resident = 0;
  for (const process::Stat& stat : listed) resident += stat.resident_pages * process::page_size();
  for (const process::SharedUse& use : processes.shared_memory(listed, false)) resident += use.bytes;
  const uint64_t change = std::max(resident, resident_at_measure_) - std::min(resident, resident_at_measure_);
  const sys::Instant start = memory_read_at_ = sys::now();
  if (change <= resident_at_measure_ / 50 && start < measure_expires_) return;

  MemoryObserver observer{Precision::kExact};
  observer.add_shm_dir(run);
  observer.add(run, task, processes, listed);
  const Snapshot seen = std::move(observer).finish();
  memory_ = account(seen)[run.name()].tasks[task.id];
  resident_at_measure_ = resident;
  measure_expires_ = start + (sys::now() - start) * kRest;

  std::map<pid_t, uint64_t> freed;
  for (const auto& [pid, reading] : seen.processes) {
    if (reading.share && reading.share->freed > 0) freed[pid] = reading.share->freed;
  }
  table_.note_freed(freed);
  if (memory_.uncertain >= kLeastUncertain) record::raise(progress_.uncounted_memory, memory_.uncertain);
  progress_.last.used = memory_.used;
  if (resident == 0) return;
  record::MemoryUsage& memory = progress_.usage.memory;
  record::raise(memory.peak, memory_.used + memory_.cache);
  record::raise(memory.peak_without_cache, memory_.used);
  record::raise(memory.swap_peak, memory_.swap);
}

void Meter::sample(bool is_last) {
  const sys::Instant start = sys::now();
  record::Usage& usage = progress_.usage;
  const auto cpu = cgroup::read_cpu(cgroup_);
  // What has not run can't have changed, but for memory that the kernel has taken back.
  const bool has_run = std::exchange(sampled_cpu_, cpu) != cpu || !cpu || is_last;
  if (cgroup_ && (has_run || cgroup::read_memory_in_use(cgroup_) != memory_.used + memory_.cache)) {
    const auto use = sample_cgroup(cgroup_, progress_, &freed_);
    memory_ = use ? memory_of(*use) : Memory{};
    if (!freed_.empty()) table_.note_freed(freed_);
  }
  // At the end the runtime may have removed it, and the processes may know better.
  if (cpu || is_last) cgroup_has_cpu_ = cpu.has_value();
  if (cpu) record::raise(usage, {.cpu = {cpu->user_seconds, cpu->system_seconds}});

  // By the last sample the memory has been freed, at a moment that nobody saw.
  if (is_last)
    integrate(last_resident_ > 0 ? last_resident_ : usage.memory.peak.value_or(0), start);
  else
    integrate(memory_.used + memory_.cache, cgroup_ ? start : memory_read_at_);
  const double cpu_seconds = usage.cpu.seconds().value_or(0);
  idle_.note(cpu_seconds - std::exchange(noted_cpu_seconds_, cpu_seconds), start);
  last_sample_ = start;
  add_point(memory_.used, is_last);
}

void Meter::integrate(uint64_t resident, sys::Instant at) {
  const double mean = (static_cast<double>(resident) + static_cast<double>(last_resident_)) / 2;
  if (record::MemoryUsage& memory = progress_.usage.memory; memory.peak)
    memory.byte_seconds = memory.byte_seconds.value_or(0) + mean * sys::seconds(at - integrated_to_);
  last_resident_ = resident;
  integrated_to_ = at;
}

bool Meter::has_run() {
  const auto cpu = sys::now() < last_sample_ + 1ms ? sampled_cpu_ : cgroup::read_cpu(cgroup_);
  return std::exchange(scanned_cpu_, cpu) != cpu || !cpu;
}

void Meter::note_exit_of_init(const process::Identity& init) {
  const auto io = process::read_io(init.pid);
  // If the zombie's I/O can't be read, its parent is about to gain it.
  if (const auto gain = reaped_ && !io ? reaped_->gain() : std::nullopt; gain && gain->io)
    sys::wait_until(sys::now() + 500ms, [&] { return !process::read_stat(init.pid); });
  const auto stat = process::read_stat(init.pid);
  if (stat && stat->start_time == init.start_time) {
    if (stat->is_dead()) note_exit(*stat, io);
  } else if (const auto gain = reaped_ && totals_.has(init.pid) ? reaped_->gain() : std::nullopt) {
    totals_.note_exit(init.pid, init.start_time, *gain);
  }
  totals_.await_exit(std::nullopt);
}

void Meter::note_peak(uint64_t resident) {
  if (!cgroup_) record::raise(progress_.usage.memory.peak, resident);
}

void Meter::read_totals() {
  if (!cgroup_) return;
  const record::MemoryUsage before = progress_.usage.memory;
  job::read_totals(cgroup_, progress_.usage);
  if (!is_in_tree_ || !progress_.mirror.level) return;
  // Those at a mirrored limit count for the level that set it.
  progress_.usage.memory.limit_hits = before.limit_hits.value_or(0);
  progress_.usage.memory.swap_limit_hits = before.swap_limit_hits.value_or(0);
}

void Meter::read_refusals() {
  job::read_refusals(leaf_, progress_.usage);
  if (cgroup_.path().only({"pids", "cpu"}) != leaf_.path().only({"pids", "cpu"}))
    job::read_refusals(cgroup_, progress_.usage);
}

void Meter::add_point(uint64_t used, bool is_last) {
  // A spike between two samples shows only as a new peak.
  const uint64_t peak = progress_.usage.memory.peak_without_cache.value_or(0);
  most_since_point_ = std::max({most_since_point_, used, peak > std::exchange(last_peak_, peak) ? peak : 0});
  if (last_sample_ < next_point_ && !is_last) return;
  next_point_ = last_sample_ + std::min((last_sample_ - started_) / 200, kLongestBetweenPoints);

  record::Samples& samples = progress_.samples;
  if (samples.points.empty()) {
    samples.since = sys::format_time(sys::wall_time());
    stretch_began_ = last_sample_;
  }
  samples.points.push_back({milliseconds(sys::seconds(last_sample_ - stretch_began_)),
                            std::exchange(most_since_point_, 0) / 1024,
                            milliseconds(progress_.usage.cpu.seconds().value_or(0))});
}

}  // namespace jobhook::job
