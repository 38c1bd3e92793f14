#include "lib/job/usage/levels.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "lib/cgroup/counters.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/tree.h"
#include "lib/job/usage/observer.h"
#include "lib/process/meter.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

uint64_t most_bytes_per_fault() {
  constexpr uint64_t kHugePage = uint64_t{2} << 20;
  static const bool has_huge_pages = sys::contains(
      sys::read_kernel_file("/sys/kernel/mm/transparent_hugepage/enabled").value_or(""), "[always]");
  return has_huge_pages ? kHugePage : process::page_size();
}

// The kernel's peak includes cache, and a spike between two samples shows in nothing else. What was not cache
// at either sample was in use, as far as the page faults in between can account for it.
uint64_t used_at_peak(uint64_t peak, const cgroup::MemoryUse& now, const LastSample& last) {
  return std::min(sys::minus(peak, std::max(now.cache, last.cache)),
                  last.used + sys::minus(now.page_faults, last.page_faults) * most_bytes_per_fault());
}

// Keeps the shares of the last answer. It never shrinks them: the sizes that they are taken from may be
// older.
void grow_to(uint64_t total, std::map<pid_t, uint64_t>& freed) {
  double sum = 0;
  for (const auto& [pid, bytes] : freed) sum += static_cast<double>(bytes);
  for (auto& [pid, bytes] : freed)
    bytes =
        std::max(bytes, static_cast<uint64_t>(static_cast<double>(bytes) / sum * static_cast<double>(total)));
}

// Asking the processes is costly, so in between it goes by their last answer.
void count_freed_as_cache(const cgroup::Cgroup& cgroup, cgroup::MemoryUse& use, LastSample& last,
                          std::map<pid_t, uint64_t>* by_process) {
  constexpr int kRest = 200;
  if (const sys::Instant start = sys::now(); use.maybe_freed > 0 && start >= last.next_reuse_check) {
    Freed freed = read_freed(cgroup, use);
    last.reused = freed.reused;
    last.next_reuse_check = start + (sys::now() - start) * kRest;
    if (by_process != nullptr) *by_process = std::move(freed.by_process);
  } else if (by_process != nullptr) {
    grow_to(sys::minus(use.maybe_freed, last.reused), *by_process);
  }
  use.cache += sys::minus(std::exchange(use.maybe_freed, 0), last.reused);
}

}  // namespace

cgroup::Cgroup level_cgroup(const Run& run, const std::optional<std::string>& step) {
  const auto& tree = run.state.tree;
  return tree ? cgroup::Cgroup::at(step ? step_path(*tree, *step) : tree->job) : cgroup::Cgroup{};
}

std::optional<cgroup::MemoryUse> sample_cgroup(const cgroup::Cgroup& cgroup, Progress& progress,
                                               std::map<pid_t, uint64_t>* freed) {
  const auto peak = cgroup::read_peak(cgroup);
  auto use = cgroup::read_memory(cgroup);
  if (!use) return std::nullopt;
  count_freed_as_cache(cgroup, *use, progress.last, freed);
  record::MemoryUsage& memory = progress.usage.memory;
  record::raise(memory.peak, std::max(peak.value_or(0), use->current));
  record::raise(memory.peak_without_cache, use->without_cache());
  if (peak && *peak != progress.last.peak)
    record::raise(memory.peak_without_cache, used_at_peak(*peak, *use, progress.last));
  record::raise(memory.swap_peak, use->swap);
  record::raise(memory.reread, use->reread);
  progress.last = {.peak = peak.value_or(0),
                   .used = use->without_cache(),
                   .cache = use->cache,
                   .page_faults = use->page_faults,
                   .shared = use->shared,
                   .reused = progress.last.reused,
                   .next_reuse_check = progress.last.next_reuse_check};
  return use;
}

void read_totals(const cgroup::Cgroup& cgroup, record::Usage& usage) {
  if (const auto hits = cgroup::read_limit_hits(cgroup)) {
    record::raise(usage.memory.limit_hits, hits->either);
    record::raise(usage.memory.swap_limit_hits, hits->swap);
  }
  if (cgroup::measures_stalls(cgroup)) {
    record::raise(usage.pressure.cpu_seconds, cgroup::read_stall_seconds(cgroup, "cpu"));
    record::raise(usage.pressure.memory_seconds, cgroup::read_stall_seconds(cgroup, "memory"));
    record::raise(usage.pressure.io_seconds, cgroup::read_stall_seconds(cgroup, "io"));
  }
}

void read_refusals(const cgroup::Cgroup& cgroup, record::Usage& usage) {
  record::raise(usage.refused_forks, cgroup::read_refused_forks(cgroup));
  record::raise(usage.throttled_seconds, cgroup::read_throttled_seconds(cgroup));
}

void sample_job(const Run& run, const cgroup::Cgroup& level, Progress& progress) {
  sample_cgroup(level, progress);
  if (const auto shm_dir = measure_shm_dir(run)) {
    record::raise(progress.usage.memory.shm_peak, shm_dir->bytes);
    record::raise(progress.usage.memory.hugetlb_peak, shm_dir->huge_bytes);
  }
}

record::UsageSoFar step_usage(const Run& run, const std::string& step, Progress& progress) {
  const cgroup::Cgroup level = level_cgroup(run, step);
  sample_cgroup(level, progress);
  record::Usage counted;
  read_totals(level, counted);
  if (const auto stored = counted.memory.limit_hits ? run.step(step) : std::nullopt) {
    *counted.memory.limit_hits += stored->earlier_hits;
    *counted.memory.swap_limit_hits += stored->earlier_swap_hits;
  }
  record::raise(counted, progress.usage);
  return {.step = step, .usage = counted};
}

record::UsageSoFar job_usage(const Run& run, Progress& progress) {
  record::UsageSoFar event;
  const cgroup::Cgroup level = level_cgroup(run, std::nullopt);
  sample_job(run, level, progress);
  read_totals(level, event.usage);
  if (run.state.requested.pids || run.state.requested.cpus) read_refusals(level, event.usage);
  if (run.state.requested.pids) event.usage.pids_peak = cgroup::read_pids_peak(level);
  if (auto& hits = event.usage.memory.limit_hits) *hits += run.state.earlier_hits;
  record::raise(event.usage, progress.usage);
  return event;
}

}  // namespace jobhook::job
