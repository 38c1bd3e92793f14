#include "lib/job/watch/gauge.h"

#include "lib/sys/file.h"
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
// at either sample was held, as far as the page faults in between can account for it.
uint64_t held_at_peak(uint64_t peak, const cgroup::MemoryUse& now, const LastSample& last) {
  const uint64_t cache = std::max(now.cache, last.cache);
  const uint64_t faults = now.page_faults - std::min(now.page_faults, last.page_faults);
  return std::min(peak - std::min(peak, cache), last.held + faults * most_bytes_per_fault());
}

Holding holding_of(const process::Memory& memory) {
  return {.held = memory.without_cache(), .cache = memory.file, .swap = memory.swap};
}

}  // namespace

Holding& Holding::operator+=(const Holding& other) {
  held += other.held;
  cache += other.cache;
  swap += other.swap;
  shared += other.shared;
  return *this;
}

Holding holding_of(const cgroup::MemoryUse& use) {
  return {.held = use.without_cache(),
          .cache = use.current - use.without_cache(),
          .swap = use.swap.value_or(0),
          .shared = use.shared};
}

Holding resident_holding(const std::vector<process::Stat>& processes) {
  Holding total;
  for (const process::Stat& stat : processes) total += holding_of(process::read_resident(stat));
  return total;
}

Holding proportional_holding(const std::vector<process::Stat>& processes,
                             const std::optional<shm::AreaUse>& area) {
  Holding total;
  for (const process::Stat& stat : processes) {
    // A process can keep others from reading its mappings, and must gain nothing by it.
    const auto exact = process::read_proportional(stat, area ? std::optional{area->device} : std::nullopt);
    total += exact ? holding_of(*exact) : holding_of(process::read_resident(stat));
  }
  return total;
}

std::optional<shm::AreaUse> measure_area(const Run& run) {
  return run.state.area ? shm::measure_area(area_path(run), run.state.area->is_tmpfs) : std::nullopt;
}

std::optional<cgroup::MemoryUse> sample_group(const cgroup::Group& group, Progress& progress) {
  const auto peak = cgroup::read_peak(group);
  const auto use = cgroup::read_memory(group);
  if (!use) return std::nullopt;
  record::MemoryUsage& memory = progress.usage.memory;
  record::raise(memory.peak, std::max(peak.value_or(0), use->current));
  record::raise(memory.peak_without_cache, use->without_cache());
  if (peak && *peak != progress.last.peak)
    record::raise(memory.peak_without_cache, held_at_peak(*peak, *use, progress.last));
  record::raise(memory.swap_peak, use->swap);
  progress.last = {.peak = peak.value_or(0),
                   .held = use->without_cache(),
                   .cache = use->cache,
                   .page_faults = use->page_faults};
  return use;
}

void read_totals(const cgroup::Group& group, record::Usage& usage) {
  if (const auto hits = cgroup::read_limit_hits(group)) {
    record::raise(usage.memory.limit_hits, hits->either);
    record::raise(usage.memory.swap_limit_hits, hits->swap);
  }
  if (cgroup::measures_stalls(group)) {
    record::raise(usage.pressure.cpu_seconds, cgroup::read_stall_seconds(group, "cpu"));
    record::raise(usage.pressure.memory_seconds, cgroup::read_stall_seconds(group, "memory"));
    record::raise(usage.pressure.io_seconds, cgroup::read_stall_seconds(group, "io"));
  }
}

}  // namespace jobhook::job
