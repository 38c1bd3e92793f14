#include "lib/cgroup/memory_use.h"

#include <unistd.h>
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/cgroup/version.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

struct Reading {
  MemoryUse use;
  uint64_t itemized = 0;  // What the statistics add up to.

  // Both sides are kept in batches for each CPU, so they never agree exactly.
  [[nodiscard]] bool adds_up() const {
    constexpr uint64_t kSlack = uint64_t{2} << 20;
    return std::max(use.current, itemized) - std::min(use.current, itemized) <= kSlack + use.current / 32;
  }
};

std::optional<Reading> read_statistics(const Cgroup& cgroup) {
  const auto current = read_memory_in_use(cgroup);
  const auto stat = current ? cgroup.read("memory.stat") : std::nullopt;
  if (!stat) return std::nullopt;
  const auto field = [&](std::string_view key) { return sys::keyed_number(*stat, key).value_or(0); };
  const auto refaults = [&](const std::string& key) {
    // Before Linux 5.9 there is one count, of file pages.
    const auto files = sys::keyed_number(*stat, key + (sys::contains(*stat, "refault_file") ? "_file" : ""));
    return files ? std::optional<uint64_t>{(*files + field(key + "_anon")) * ::sysconf(_SC_PAGESIZE)}
                 : std::nullopt;
  };
  // Such pages are anonymous, and wait on the lists of file pages.
  const auto maybe_freed = [&](const std::string& prefix, uint64_t files) {
    constexpr uint64_t kSlack = uint64_t{4} << 20;
    const uint64_t excess =
        sys::minus(field(prefix + "active_file") + field(prefix + "inactive_file"), files);
    return excess > kSlack ? excess : 0;
  };
  // The kernel's figure for the cache includes tmpfs, which can't be dropped.
  if (is_v2()) {
    return Reading{
        .use = {.current = *current,
                .cache = sys::minus(field("file"), field("shmem")) + field("slab_reclaimable"),
                .shared = field("shmem"),
                .kernel = sys::minus(field("kernel"), field("slab_reclaimable")) + field("sock"),
                .maybe_freed = maybe_freed("", sys::minus(field("file"), field("shmem"))),
                .page_faults = field("pgfault"),
                .swap = cgroup.read_number("memory.swap.current"),
                .reread = refaults("workingset_refault")},
        .itemized = field("anon") + field("file") + field("sock") + std::max(field("kernel"), field("slab"))};
  }
  // v1 does not say how much of the kernel's memory is cache, so none of it counts as in use.
  const uint64_t kernel = cgroup.read_number("memory.kmem.usage_in_bytes").value_or(0);
  return Reading{
      .use = {.current = *current,
              .cache = sys::minus(field("total_cache"), field("total_shmem")) + kernel,
              .shared = field("total_shmem"),
              .kernel = kernel,
              .maybe_freed = maybe_freed("total_", sys::minus(field("total_cache"), field("total_shmem"))),
              .page_faults = field("total_pgfault"),
              .swap = sys::keyed_number(*stat, "total_swap"),
              .reread = refaults("total_workingset_refault")},
      .itemized = field("total_rss") + field("total_cache") + kernel};
}

std::optional<MemoryUse> sum_of_children(const Cgroup& cgroup) {
  std::optional<MemoryUse> sum;
  for (const std::string& child : cgroup.children()) {
    const auto use = read_memory(Cgroup{cgroup.path().child(child)});
    if (!use) continue;
    if (!sum) sum.emplace();
    sum->current += use->current;
    sum->cache += use->current - use->without_cache();
    sum->shared += use->shared;
    sum->page_faults += use->page_faults;
  }
  return sum;
}

}  // namespace

std::optional<uint64_t> read_memory_in_use(const Cgroup& cgroup) {
  return cgroup.read_number(is_v2() ? "memory.current" : "memory.usage_in_bytes");
}

std::optional<MemoryUse> read_memory(const Cgroup& cgroup) {
  auto reading = read_statistics(cgroup);
  if (!reading) return std::nullopt;
  MemoryUse& use = reading->use;
  if (reading->adds_up()) return use;

  // A race in the kernel's memcg_rstat_updated() can stall a parent's statistics for 2 s while its total
  // moves on, and all new cache would pass for memory in use. A leaf's never stall.
  const auto below = sum_of_children(cgroup);
  // Or memory was freed between the reads.
  use.current = std::min(use.current, read_memory_in_use(cgroup).value_or(use.current));
  if (!below) return use;
  const uint64_t used = std::max(below->without_cache(), sys::minus(reading->itemized, use.cache));
  use.cache = sys::minus(use.current, used);
  use.shared = std::max(use.shared, below->shared);
  use.page_faults = std::max(use.page_faults, below->page_faults);
  return use;
}

}  // namespace jobhook::cgroup
