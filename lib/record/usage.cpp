#include "lib/record/usage.h"

namespace jobhook::record {

void raise(Usage& usage, const Usage& seen) {
  for (const auto figure : {&MemoryUsage::peak, &MemoryUsage::peak_without_cache, &MemoryUsage::virtual_peak,
                            &MemoryUsage::swap_peak, &MemoryUsage::shm_peak, &MemoryUsage::hugetlb_peak,
                            &MemoryUsage::limit_hits, &MemoryUsage::swap_limit_hits, &MemoryUsage::reread}) {
    raise(usage.memory.*figure, seen.memory.*figure);
  }
  raise(usage.memory.byte_seconds, seen.memory.byte_seconds);
  // Only the sum of the two is exact, and the kernel's split can shift, so they move together.
  const auto total = [](const CpuUsage& cpu) {
    return cpu.user_seconds.value_or(-1) + cpu.system_seconds.value_or(0);
  };
  if (total(usage.cpu) < total(seen.cpu)) usage.cpu = seen.cpu;
  raise(usage.io.read_chars, seen.io.read_chars);
  raise(usage.io.written_chars, seen.io.written_chars);
  for (const auto figure : {&Pressure::cpu_seconds, &Pressure::memory_seconds, &Pressure::io_seconds}) {
    raise(usage.pressure.*figure, seen.pressure.*figure);
  }
  for (const auto figure : {&Usage::process_peak, &Usage::pids_peak, &Usage::refused_forks})
    raise(usage.*figure, seen.*figure);
  raise(usage.throttled_seconds, seen.throttled_seconds);
}

}  // namespace jobhook::record
