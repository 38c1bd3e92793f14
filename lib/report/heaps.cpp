#include "lib/report/heaps.h"

#include <algorithm>

#include "lib/report/asking.h"
#include "lib/report/processes.h"
#include "lib/sys/numbers.h"

namespace jobhook::report {
namespace {

// As measured with Java 17 and Node 20. A JVM has half of a small limit.
constexpr double kJavasShare = 0.25;
constexpr double kJavasSmallHeap = 126 * kMebibyte;
constexpr double kNodesLeastHeap = 256 * kMebibyte;
constexpr double kNodesUsualHeap = 2048 * kMebibyte;
constexpr double kNodesLargeHost = 16384 * kMebibyte;  // From here on it takes twice that.

bool is_java(const record::Heap& heap) { return heap.runtime == "java"; }

double share_of(const record::Heap& heap) { return heap.percent ? *heap.percent / 100 : kJavasShare; }

// An older record has only the name.
std::optional<record::Heap> heap_of(const record::Process& process) {
  if (process.shared || (process.name != "java" && process.name != "node")) return process.heap;
  return record::Heap{process.name};
}

// A process may have grown after the last sample, and then only the task's peak shows it.
uint64_t unseen_growth(const TaskRecord& task, const record::Process& process, uint64_t seen_at_once) {
  const uint64_t peak = task.usage.memory.peak_without_cache.value_or(0);
  if (seen_at_once >= peak - peak / 8) return sys::minus(peak, seen_at_once);  // It may be another moment's.
  uint64_t seen = 0;
  for (const record::Process& other : *task.processes) {
    if (other.started_at <= process.last_seen_at && process.started_at <= other.last_seen_at)
      seen += other.peak;
  }
  return sys::minus(peak, std::max(seen, process.peak));
}

// A process's peak misses no spike, but has the runtime's own memory in it, and what the collector has
// copied. A JVM's counters have neither, and are taken at their word if they explain most of the peak.
uint64_t heap_seen(const record::Process& process, const record::Heap& heap) {
  constexpr uint64_t kLeastBesideHeap = 8 << 20;
  // Compiled code and the compiler's own memory grow with the classes.
  const uint64_t most = sys::minus(process.peak, kLeastBesideHeap + 3 * heap.metaspace.value_or(0));
  return heap.peak >= most / 10 * 7 ? std::max(*heap.peak, most / 5 * 4) : most;
}

}  // namespace

std::optional<double> HeapUse::room_under(std::optional<double> limit) const {
  if (heap.size) return static_cast<double>(*heap.size);
  if (!limit) return std::nullopt;
  if (is_java(heap))
    return *limit < 2 * kJavasSmallHeap ? *limit / 2 : std::max(*limit * share_of(heap), kJavasSmallHeap);
  return *limit >= kNodesLargeHost ? 2 * kNodesUsualHeap
                                   : std::clamp(*limit / 2, kNodesLeastHeap, kNodesUsualHeap);
}

double HeapUse::limit_for(double room) const {
  if (heap.size) return 0;
  if (is_java(heap))
    return room <= kJavasSmallHeap ? 2 * room : std::max(room / share_of(heap), 2 * kJavasSmallHeap);
  if (room <= kNodesLeastHeap) return 0;
  return room <= kNodesUsualHeap ? 2 * room : kNodesLargeHost;
}

// Under 2 GiB Java changes to a collector that keeps a third of the heap for new objects.
double HeapUse::limit_needed() const { return limit_for(used * (is_java(heap) ? 1.52 : 1.2)); }

// Far more than there was room for was not in the heap, as Node's buffers are not.
bool HeapUse::was_nearly(double room) const {
  return used >= 0.7 * room && used <= 1.5 * room + 64 * kMebibyte;
}

bool HeapUse::may_fail_unseen(double room) const {
  return is_java(heap) && !heap.size && room < 512 * kMebibyte;
}

const char* HeapUse::runtime_name() const { return is_java(heap) ? "Java" : "Node"; }

const char* HeapUse::option() const { return is_java(heap) ? "-Xmx" : "--max-old-space-size"; }

std::vector<HeapUse> heaps_of(const TaskRecord& task) {
  if (!task.processes) return {};
  const uint64_t seen_at_once =
      most_at_once(*task.processes, [](const record::Process& one) { return one.peak; });
  std::vector<HeapUse> heaps;
  for (const record::Process& process : *task.processes) {
    if (const auto heap = heap_of(process))
      heaps.push_back({*heap, static_cast<double>(heap_seen(process, *heap) +
                                                  unseen_growth(task, process, seen_at_once))});
  }
  return heaps;
}

}  // namespace jobhook::report
