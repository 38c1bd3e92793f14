#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "lib/cgroup/cgroup.h"

// What a cgroup and all beneath it have in memory, and how much of that is cache.
namespace jobhook::cgroup {

struct MemoryUse {
  uint64_t current = 0;
  uint64_t cache = 0;  // File pages and kernel caches, which can be reclaimed.
  uint64_t shared = 0;
  uint64_t kernel = 0;  // On v1 with its caches, which it has dropped by the time that memory runs out.
  // What was given up with MADV_FREE, and is not in `cache`. Only its processes know how much of that they
  // have written to since.
  uint64_t maybe_freed = 0;
  uint64_t page_faults = 0;
  std::optional<uint64_t> swap;
  std::optional<uint64_t> reread;  // So far: the bytes that were reclaimed, and then needed again.

  [[nodiscard]] uint64_t without_cache() const { return current - std::min(current, cache); }
};
// Nothing if the cgroup is gone.
std::optional<MemoryUse> read_memory(const Cgroup& cgroup);
// Only its `current`, at a small part of the cost.
std::optional<uint64_t> read_memory_in_use(const Cgroup& cgroup);

}  // namespace jobhook::cgroup
