#pragma once

#include <cstdint>
#include <optional>

#include "lib/sys/json.h"

// What a task, step or job has used. A figure that can't be known is empty, and none ever falls.
namespace jobhook::record {

struct MemoryUsage {
  std::optional<uint64_t> peak;
  std::optional<uint64_t> peak_without_cache;
  std::optional<uint64_t> virtual_peak;
  std::optional<uint64_t> swap_peak;
  std::optional<uint64_t> shm_peak;      // Of the job's own /dev/shm.
  std::optional<uint64_t> hugetlb_peak;  // Of its hugetlb segments, which no other figure includes.
  std::optional<uint64_t> limit_hits;
  std::optional<uint64_t> swap_limit_hits;
  std::optional<double> byte_seconds;
  std::optional<uint64_t> reread;  // The bytes that were dropped for want of room, and then read back.

  bool operator==(const MemoryUsage&) const = default;
};
JOBHOOK_JSON(MemoryUsage, peak, peak_without_cache, virtual_peak, swap_peak, shm_peak, hugetlb_peak,
             limit_hits, swap_limit_hits, byte_seconds, reread)

struct CpuUsage {
  std::optional<double> user_seconds;
  std::optional<double> system_seconds;

  bool operator==(const CpuUsage&) const = default;
  [[nodiscard]] std::optional<double> seconds() const {
    return user_seconds ? std::optional{*user_seconds + system_seconds.value_or(0)} : std::nullopt;
  }
};
JOBHOOK_JSON(CpuUsage, user_seconds, system_seconds)

struct IoUsage {
  std::optional<uint64_t> read_chars;
  std::optional<uint64_t> written_chars;

  bool operator==(const IoUsage&) const = default;
};
JOBHOOK_JSON(IoUsage, read_chars, written_chars)

// The time for which some process was stalled.
struct Pressure {
  std::optional<double> cpu_seconds;
  std::optional<double> memory_seconds;
  std::optional<double> io_seconds;

  bool operator==(const Pressure&) const = default;
};
JOBHOOK_JSON(Pressure, cpu_seconds, memory_seconds, io_seconds)

struct Usage {
  MemoryUsage memory;
  CpuUsage cpu;
  IoUsage io;
  Pressure pressure;
  std::optional<uint64_t> process_peak;
  std::optional<uint64_t> pids_peak;  // Of processes and threads, as job.pids counts them.
  std::optional<uint64_t> refused_forks;
  std::optional<double> throttled_seconds;

  bool operator==(const Usage&) const = default;
};
JOBHOOK_JSON(Usage, memory, cpu, io, pressure, process_peak, pids_peak, refused_forks, throttled_seconds)

template <typename T>
void raise(std::optional<T>& figure, const std::type_identity_t<std::optional<T>>& seen) {
  if (seen && figure < seen) figure = seen;
}

// Takes the higher of each figure, which merges two readings of one subject in either order.
void raise(Usage& usage, const Usage& seen);

}  // namespace jobhook::record
