#include "lib/cgroup/memory_use.h"

#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

uint64_t without(uint64_t whole, uint64_t part) { return whole - std::min(whole, part); }

struct Reading {
  MemoryUse use;
  uint64_t itemized = 0;  // What the statistics add up to.

  // Both sides are kept in batches for each CPU, so they never agree exactly.
  [[nodiscard]] bool adds_up() const {
    constexpr uint64_t kSlack = uint64_t{2} << 20;
    return std::max(use.current, itemized) - std::min(use.current, itemized) <= kSlack + use.current / 32;
  }
};

std::optional<Reading> read_statistics(const Group& group) {
  const auto current = read_memory_in_use(group);
  const auto stat = current ? group.read("memory.stat") : std::nullopt;
  if (!stat) return std::nullopt;
  const auto field = [&](std::string_view key) { return sys::keyed_number(*stat, key).value_or(0); };
  // The kernel's figure for the cache includes tmpfs, which can't be dropped.
  if (host_version() == Version::kV2) {
    return Reading{
        .use = {.current = *current,
                .cache = without(field("file"), field("shmem")) + field("slab_reclaimable"),
                .shared = field("shmem"),
                .page_faults = field("pgfault"),
                .swap = group.read_number("memory.swap.current")},
        .itemized = field("anon") + field("file") + field("sock") + std::max(field("kernel"), field("slab"))};
  }
  // v1 does not say how much of the kernel's memory is cache, so none of it counts as held.
  const uint64_t kernel = group.read_number("memory.kmem.usage_in_bytes").value_or(0);
  return Reading{.use = {.current = *current,
                         .cache = without(field("total_cache"), field("total_shmem")) + kernel,
                         .shared = field("total_shmem"),
                         .page_faults = field("total_pgfault"),
                         .swap = sys::keyed_number(*stat, "total_swap")},
                 .itemized = field("total_rss") + field("total_cache") + kernel};
}

std::optional<MemoryUse> sum_of_children(const Group& group) {
  std::optional<MemoryUse> sum;
  for (const Group& child : group.children()) {
    const auto use = read_memory(child);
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

std::optional<uint64_t> read_memory_in_use(const Group& group) {
  return group.read_number(host_version() == Version::kV2 ? "memory.current" : "memory.usage_in_bytes");
}

std::optional<MemoryUse> read_memory(const Group& group) {
  auto reading = read_statistics(group);
  if (!reading) return std::nullopt;
  MemoryUse& use = reading->use;
  if (reading->adds_up()) return use;

  // A race in the kernel's memcg_rstat_updated() can stall a parent's statistics for 2 s while its total
  // moves on, and all new cache would pass for held memory. A leaf's never stall.
  const auto below = sum_of_children(group);
  // Or memory was freed between the reads.
  use.current = std::min(use.current, read_memory_in_use(group).value_or(use.current));
  if (!below) return use;
  const uint64_t held = std::max(below->without_cache(), without(reading->itemized, use.cache));
  use.cache = without(use.current, held);
  use.shared = std::max(use.shared, below->shared);
  use.page_faults = std::max(use.page_faults, below->page_faults);
  return use;
}

}  // namespace jobhook::cgroup
