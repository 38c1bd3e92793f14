#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/sys/json.h"
#include "lib/sys/wait_kind.h"

namespace jobhook::record {

inline constexpr size_t kMostOthers = 16;  // The processes that are kept beside an OOM kill's victim.

// Of a runtime that gives its heap only a share of the memory limit.
struct Heap {
  std::string runtime;  // "java" or "node".
  // What its options set, if they do: a size, or a share of the limit.
  std::optional<uint64_t> size;
  std::optional<double> percent;
  std::optional<uint64_t> peak;       // The most that it was seen to use, with the garbage.
  std::optional<uint64_t> metaspace;  // What a JVM's classes took, beside the heap.
};
JOBHOOK_JSON(Heap, runtime, size, percent, peak, metaspace)

// One program that a process ran, as samples showed it. Its sizes leave out mapped files, which are cache.
struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
  std::optional<std::vector<std::string>> argv;
  uint64_t peak = 0;
  uint64_t resident = 0;   // When it was last seen.
  double cpu_seconds = 0;  // Without its children's.
  std::string started_at;
  std::string last_seen_at;
  std::optional<uint64_t> shared;   // The part of `resident` that is shared memory, which others may map too.
  std::optional<uint64_t> mapped;   // The most of mapped files that it had in memory, besides.
  std::optional<std::string> role;  // What it is, where its command line does not say.
  std::optional<Heap> heap;
};
JOBHOOK_JSON(Process, pid, parent, name, argv, peak, resident, cpu_seconds, started_at, last_seen_at, shared,
             mapped, role, heap)

struct StoppedProcess : Process {
  std::string state;                      // As ps shows it.
  std::optional<std::string> waiting_on;  // In words.
  std::optional<sys::WaitKind> wait;
};
JOBHOOK_JSON(StoppedProcess, pid, parent, name, argv, peak, resident, cpu_seconds, started_at, last_seen_at,
             shared, mapped, role, heap, state, waiting_on, wait)

}  // namespace jobhook::record
