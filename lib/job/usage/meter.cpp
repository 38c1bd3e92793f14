#include "lib/job/usage/meter.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "lib/cgroup/counters.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/usage/levels.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

// Reading each process's files may take at most one part in this many of a CPU.
constexpr int kScanShare = 200;
// A runtime or `su` hides a little for a moment, which is not worth a word.
constexpr uint64_t kLeastUncertain = uint64_t{16} << 20;
// An idle task can still be given a process.
constexpr sys::Duration kIdleScanDelay = 10s;
// With points this far apart, a day of one task takes less than 1 MiB.
constexpr sys::Duration kLongestBetweenPoints = 4s;

// The cgroup's counters miss nothing, so an older task's processes need only every other sample.
sys::Duration scan_interval(sys::Duration age, sys::Duration cost) {
  if (age < 10s) return cost * kScanShare / 10;
  return std::max<sys::Duration>(cost * kScanShare, age < 30s ? 0ms : 1500ms);
}

uint64_t milliseconds(double seconds) { return static_cast<uint64_t>(seconds * 1000); }

}  // namespace

Meter::Meter(const Task& task, ProcessSet& processes, Progress& progress, ProcessLog& log)
    : progress_{progress},
      processes_{processes},
      log_{log},
      cgroup_{processes.counters()},
      leaf_{open_leaf(task)},
      is_in_tree_{!task.placement().is_sampled()},
      init_{task.is<Workload>() ? std::optional{task.as<Workload>()->init} : std::nullopt},
      started_{task.since},
      last_sample_{sys::now()},
      last_peak_{progress.usage.memory.peak_without_cache.value_or(0)} {
  if (task.is<Container>()) reaped_.emplace(*init_);
}

void Meter::sample_processes(const std::vector<process::Stat>& processes) {
  totals_.update(processes);
  record::Usage& usage = progress_.usage;
  uint64_t alive = 0;
  uint64_t virtual_bytes = 0;
  for (const process::Stat& stat : processes) {
    if (stat.is_dead()) continue;
    ++alive;
    // Until then init is still the runtime, whose address space says nothing of the workload's.
    if (init_ && stat.pid == init_->pid && stat.has_not_executed()) continue;
    virtual_bytes += stat.virtual_bytes;
    const process::Resident resident = process::read_resident(stat);
    log_.note_peak(stat, resident);
    if (resident.virtual_peak > 0)
      record::raise(usage.memory.virtual_peak, std::max(virtual_bytes, resident.virtual_peak));
    if (cgroup_ || resident.peak == 0) continue;
    record::raise(usage.memory.peak, resident.peak);
    record::raise(usage.memory.peak_without_cache,
                  sys::minus(resident.peak, resident.file + resident.shared));
  }
  record::raise(usage.process_peak, std::max<uint64_t>(alive, 1));

  const ProcessTotals::Figures sum = totals_.sum();
  record::Usage seen;
  if (sum.io) seen.io = {sum.io->read_chars, sum.io->written_chars};
  if (!cgroup_has_cpu_ && (usage.memory.peak || sum.io || sum.user_ticks > 0)) {
    seen.cpu = {process::seconds_of_ticks(sum.user_ticks), process::seconds_of_ticks(sum.system_ticks)};
  }
  record::raise(usage, seen);
}

Memory Meter::measure(const std::vector<process::Stat>& processes, const Run& run) {
  Measurement rough{.counts_pages_once = false};
  const Memory resident = processes_.memory(processes, rough);
  const uint64_t change = std::max(resident.used, resident_.used) - std::min(resident.used, resident_.used);
  if (change > resident_.used / 50 || sys::now() >= next_measure_) {
    const sys::Instant start = sys::now();
    Measurement exact{.shm_dir = measure_shm_dir(run)};
    proportional_ = processes_.memory(processes, exact);
    if (proportional_.uncertain >= kLeastUncertain)
      record::raise(progress_.uncounted_memory, proportional_.uncertain);
    resident_ = resident;
    next_measure_ = start + (sys::now() - start) * kScanShare * 10;
  }
  if (resident.used > 0) {
    record::MemoryUsage& memory = progress_.usage.memory;
    record::raise(memory.peak, proportional_.used + proportional_.cache);
    record::raise(memory.peak_without_cache, proportional_.used);
    record::raise(memory.swap_peak, proportional_.swap);
  }
  progress_.last.used = proportional_.used;
  return proportional_;
}

std::optional<std::vector<process::Stat>> Meter::sample(const Run& run, bool is_last) {
  const sys::Instant start = sys::now();
  record::Usage& usage = progress_.usage;
  const double cpu_before = usage.cpu.seconds().value_or(0);
  const auto cpu = cgroup::read_cpu(cgroup_);
  // What has not run can't have changed, but for memory that the kernel has taken back.
  has_run_ = std::exchange(last_cpu_, cpu) != cpu || !cpu || is_last;
  if (has_run_ || cgroup::read_memory_in_use(cgroup_) != memory_.used + memory_.cache) {
    const auto use = sample_cgroup(cgroup_, progress_);
    memory_ = use ? memory_of(*use) : Memory{};
  }
  needs_scan_ |= has_run_;
  if (cpu) {
    cgroup_has_cpu_ = true;
    record::raise(usage, {.cpu = {cpu->user_seconds, cpu->system_seconds}});
  } else if (is_last) {
    cgroup_has_cpu_ = false;  // The runtime has removed it, and the processes may know better.
  }

  std::optional<std::vector<process::Stat>> processes;
  const bool is_scan_due = !cgroup_ || is_last || start >= next_scan_ + (needs_scan_ ? 0s : kIdleScanDelay);
  // Init passes from the runtime to the engine's monitor while it is young.
  if (reaped_ && !is_last && (is_scan_due || (has_run_ && start < started_ + 10s))) reaped_->update();
  if (is_scan_due) {
    needs_scan_ = false;
    processes = processes_.list();
    if (!cgroup_) memory_ = measure(*processes, run);
    sample_processes(*processes);
    next_scan_ = start + scan_interval(start - started_, sys::now() - start);
  } else if (!needs_scan_) {
    log_.note_no_change();
  }

  // By the last sample the memory has been freed, at a moment that nobody saw.
  const uint64_t resident = is_last ? last_resident_ : memory_.used + memory_.cache;
  if (usage.memory.peak) {
    const double mean = (static_cast<double>(resident) + static_cast<double>(last_resident_)) / 2;
    usage.memory.byte_seconds =
        usage.memory.byte_seconds.value_or(0) + mean * sys::seconds(start - last_sample_);
  }
  idle_.note(usage.cpu.seconds().value_or(0) - cpu_before, start);
  last_sample_ = start;
  last_resident_ = resident;
  add_point(memory_.used, is_last);
  return processes;
}

bool Meter::has_run_lately() const { return has_run_ || cgroup::read_cpu(cgroup_) != last_cpu_; }

void Meter::note_exit_of_init() {
  const auto io = process::read_io(init_.value().pid);
  // If the zombie's I/O can't be read, its parent is about to gain it.
  if (const auto gain = reaped_ && !io ? reaped_->gain() : std::nullopt; gain && gain->io)
    sys::wait_until(sys::now() + 500ms, [&] { return !process::read_stat(init_->pid); });
  const auto stat = process::read_stat(init_->pid);
  if (stat && stat->start_time == init_->start_time) {
    if (stat->is_dead()) note_exit(*stat, io);
  } else if (const auto gain = reaped_ && totals_.has(init_->pid) ? reaped_->gain() : std::nullopt) {
    totals_.note_exit(init_->pid, init_->start_time, *gain);
  }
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
  if (cgroup_.path().memory() != leaf_.path().memory()) job::read_refusals(cgroup_, progress_.usage);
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
