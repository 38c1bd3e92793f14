#include "lib/cgroup/counters.h"

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

double from_microseconds(uint64_t count) { return static_cast<double>(count) / 1e6; }

// v1 knows the total exactly, but samples the split at clock ticks.
std::optional<CpuTime> read_v1_cpu(const Group& group) {
  const auto nanoseconds = group.read_number("cpuacct.usage");
  const auto ticks = group.read("cpuacct.stat");
  if (!nanoseconds || !ticks) return std::nullopt;
  const double total = static_cast<double>(*nanoseconds) / 1e9;
  const auto user = static_cast<double>(sys::keyed_number(*ticks, "user").value_or(0));
  const auto system = static_cast<double>(sys::keyed_number(*ticks, "system").value_or(0));
  const double system_seconds = system == 0 ? 0 : total * system / (user + system);
  return CpuTime{std::max(total - system_seconds, 0.0), system_seconds};
}

}  // namespace

std::optional<uint64_t> read_peak(const Group& group) {
  return group.read_number(host_version() == Version::kV2 ? "memory.peak" : "memory.max_usage_in_bytes");
}

std::optional<LimitHits> read_limit_hits(const Group& group) {
  if (host_version() == Version::kV1) {
    const auto memory = group.read_number("memory.failcnt");
    if (!memory) return std::nullopt;
    const uint64_t both = group.read_number("memory.memsw.failcnt").value_or(0);
    const bool allows_swap = both > 0 && group.read_number("memory.memsw.limit_in_bytes") >
                                             group.read_number("memory.limit_in_bytes");
    return LimitHits{.either = *memory + both, .swap = allows_swap ? both : 0};
  }
  const auto memory = sys::keyed_number(group.read("memory.events.local").value_or(""), "max");
  if (!memory) return std::nullopt;
  // Swap events are summed upwards, so they are this group's only if it has a swap limit.
  const bool allows_swap = *memory > 0 && group.read_number("memory.swap.max").value_or(0) > 0;
  const uint64_t swap =
      allows_swap ? sys::keyed_number(group.read("memory.swap.events").value_or(""), "max").value_or(0) : 0;
  return LimitHits{.either = *memory + swap, .swap = swap};
}

std::optional<uint64_t> read_oom_kills(const Group& group) {
  const auto text = !group
                        ? sys::read_kernel_file("/proc/vmstat")
                        : group.read(host_version() == Version::kV2 ? "memory.events" : "memory.oom_control");
  return sys::keyed_number(text.value_or(""), "oom_kill");
}

std::optional<CpuTime> read_cpu(const Group& group) {
  if (host_version() == Version::kV1) return read_v1_cpu(group);
  const std::string stat = group.read("cpu.stat").value_or("");
  const auto user = sys::keyed_number(stat, "user_usec");
  const auto system = sys::keyed_number(stat, "system_usec");
  if (!user || !system) return std::nullopt;
  return CpuTime{from_microseconds(*user), from_microseconds(*system)};
}

bool measures_stalls(const Group& group) {
  const auto directory = group.directory(kUnified);
  return directory &&
         sys::keyed_number(sys::read_kernel_file(*directory + "/cpu.stat").value_or(""), "usage_usec") > 0U;
}

std::optional<double> read_stall_seconds(const Group& group, std::string_view resource) {
  const std::string text = group.read(std::string{resource} + ".pressure").value_or("");
  const auto line = sys::keyed_line(text, "some");
  const auto total = line ? sys::to_number<uint64_t>(line->substr(line->rfind('=') + 1)) : std::nullopt;
  if (!total) return std::nullopt;
  return from_microseconds(*total);
}

}  // namespace jobhook::cgroup
