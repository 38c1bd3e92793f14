#include "lib/cgroup/limits.h"

#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <string_view>

#include "lib/cgroup/memory_use.h"
#include "lib/cgroup/rules.h"
#include "lib/cgroup/version.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

constexpr uint64_t kCpuPeriodMicroseconds = 100'000;
constexpr uint64_t kNoLimit = uint64_t{1} << 62;  // v1 spells it as a number above this.
constexpr const auto& kMemory = std::get<0>(kLimits);
constexpr const auto& kSwap = std::get<1>(kLimits);

const char* file_of(const auto& limit) { return is_v2() ? limit.v2_file : limit.v1_file; }

// No limit is also "max", or -1.
std::optional<uint64_t> read_limit(const Cgroup& cgroup, const Limit<uint64_t>& limit) {
  const auto value = cgroup.read_number(file_of(limit));
  return value && *value < kNoLimit ? value : std::nullopt;
}

// v2 has the quota and its period in one file.
std::optional<double> read_limit(const Cgroup& cgroup, const Limit<double>& limit) {
  const std::string text = cgroup.read(file_of(limit)).value_or("");
  const auto fields = sys::split(text);
  const auto quota = fields.empty() ? std::nullopt : sys::to_number<uint64_t>(fields.front());
  if (!quota) return std::nullopt;
  const auto period =
      is_v2() ? sys::to_number<uint64_t>(fields.back()) : cgroup.read_number("cpu.cfs_period_us");
  if (period.value_or(0) == 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

void write_limit(const Cgroup& cgroup, const Limit<uint64_t>& limit, uint64_t value) {
  cgroup.write(file_of(limit), std::to_string(value));
}

void write_limit(const Cgroup& cgroup, const Limit<double>& limit, double cpus) {
  const uint64_t period = is_v2() ? kCpuPeriodMicroseconds
                                  : cgroup.read_number("cpu.cfs_period_us").value_or(kCpuPeriodMicroseconds);
  const auto quota = std::llround(cpus * static_cast<double>(period));
  cgroup.write(file_of(limit), is_v2() ? fmt::format("{} {}", quota, period) : std::to_string(quota));
}

// v1's second limit is on memory and swap together.
void write_v1_memory(const Cgroup& cgroup, uint64_t memory, std::optional<uint64_t> swap) {
  const std::string both = swap ? std::to_string(memory + *swap) : "-1";
  const auto old_both = cgroup.read_number(kSwap.v1_file);
  if (!old_both) {
    // This kernel does not count swap, so keeping out of it is all that can be asked.
    write_limit(cgroup, kMemory, memory);
    if (swap == 0) cgroup.write("memory.swappiness", "0");
  } else if (!swap && *old_both >= kNoLimit) {
    write_limit(cgroup, kMemory, memory);
  } else if (memory > *old_both) {  // The memory limit may never exceed the other.
    cgroup.write(kSwap.v1_file, both);
    write_limit(cgroup, kMemory, memory);
  } else {
    const std::string old_memory = cgroup.read(kMemory.v1_file).value_or("-1");
    write_limit(cgroup, kMemory, memory);
    try {
      cgroup.write(kSwap.v1_file, both);
    } catch (const sys::Error&) {
      cgroup.write(kMemory.v1_file, old_memory);
      throw;
    }
  }
}

void write_v2_memory(const Cgroup& cgroup, const Limits& limits) {
  if ((limits.memory || limits.swap) && cgroup.has("memory", kSwap.v2_file))
    cgroup.write(kSwap.v2_file, limits.swap ? std::to_string(*limits.swap) : "max");
  if (limits.memory) write_limit(cgroup, kMemory, *limits.memory);
}

bool restricts_cpuset(const Cgroup& cgroup) {
  const auto differs = [&](const char* name) {
    const std::string value = cgroup.read(name).value_or("");
    // On v2 a cpuset that restricts nothing is empty; on v1 it repeats its parent's.
    return !sys::trim(value).empty() && (is_v2() || value != Cgroup{cgroup.path().parent()}.read(name));
  };
  return differs("cpuset.cpus") || differs("cpuset.mems");
}

}  // namespace

Limits read_limits(const Cgroup& cgroup) {
  Limits limits;
  for_each_limit([&](const auto& limit) {
    if (!limit.controller.empty()) limits.*limit.member = read_limit(cgroup, limit);
  });
  if (is_v1() && limits.swap) limits.swap = sys::minus(*limits.swap, limits.memory.value_or(0));
  return limits;
}

Limits read_visible_limits(const Cgroup& cgroup) {
  Limits limits{.memory = read_limit(cgroup, kMemory)};
  for_each_limit([&](const auto& limit) {
    if (limit.unit == Unit::kCpus) limits.*limit.member = read_limit(cgroup, limit);
  });
  return limits;
}

std::optional<uint64_t> read_memory_limit(const Cgroup& cgroup) { return read_limit(cgroup, kMemory); }

bool still_has_memory_files(const Cgroup& cgroup) { return cgroup.has("memory", file_of(kMemory)); }

void write_limits(const Cgroup& cgroup, const Limits& limits) {
  if (is_v2()) write_v2_memory(cgroup, limits);
  if (!is_v2() && limits.memory) write_v1_memory(cgroup, *limits.memory, limits.swap);
  for_each_limit([&](const auto& limit) {
    if (limit.needs_job_cgroup() && limits.*limit.member) write_limit(cgroup, limit, *(limits.*limit.member));
  });
}

void change_limits(const Cgroup& cgroup, const Limits& before, Limits after) {
  if (is_v1() && before.memory && before.swap && !after.memory) cgroup.write(kSwap.v1_file, "-1");
  const bool memory_stays = before.memory_part() == after.memory_part();
  for_each_limit([&](const auto& limit) {
    auto& value = after.*limit.member;
    if (before.*limit.member && !value && limit.key != "swap")
      cgroup.write(file_of(limit), is_v2() || limit.unit == Unit::kCount ? "max" : "-1");
    if (limit.needs_job_cgroup() ? value == before.*limit.member : memory_stays) value.reset();
  });
  write_limits(cgroup, after);
}

Limits supported_part(const Cgroup& cgroup, Limits limits) {
  for_each_limit([&](const auto& limit) {
    if (limit.needs_job_cgroup() && limits.*limit.member && !cgroup.has(limit.controller, file_of(limit)))
      (limits.*limit.member).reset();
  });
  return limits;
}

void copy_memory_settings(const Cgroup& from, const Cgroup& to) {
  write_limits(to, read_limits(from).memory_part());
  for (const char* setting : {"memory.swappiness", "memory.soft_limit_in_bytes"}) {
    if (const auto value = from.read(setting); value && sys::to_number<uint64_t>(*value) < kNoLimit)
      to.try_write("memory", setting, *value);
  }
}

bool reclaim_to(const Cgroup& cgroup, uint64_t memory, bool may_swap) {
  const auto excess = [&] { return sys::minus(read_memory_in_use(cgroup).value_or(0), memory); };
  if (!is_v2() || excess() == 0) return true;
  // A level that has had no limit could swap out what its new one will not allow.
  if (!may_swap && read_memory(cgroup).value_or(MemoryUse{}).without_cache() > memory) return false;
  if (!cgroup.has("memory", "memory.reclaim")) {
    // Before Linux 5.19 there is only the estimate: the limit itself will push the cache out.
    return excess() <= cgroup.read_keyed("memory.stat", "active_file").value_or(0) +
                           cgroup.read_keyed("memory.stat", "inactive_file").value_or(0);
  }
  for (int attempt = 0; attempt < 3 && excess() > 0; ++attempt)
    cgroup.try_write("memory", "memory.reclaim", std::to_string(excess()));
  return excess() == 0;
}

std::vector<Ancestor> read_ancestors(const Path& path) {
  std::vector<std::string_view> controllers{"cpuset", kUnified};
  for_each_limit([&](const auto& limit) { controllers.push_back(limit.controller); });
  std::vector<Ancestor> ancestors;
  for (const auto& [hierarchy, start] : path.only(controllers).paths) {
    for (std::string next = start; !next.empty(); next = sys::parent_of(next)) {
      const Cgroup level{Path{{{hierarchy, next}}}};
      Limits limits = read_limits(level);
      if (is_v2()) limits.memory = sys::lesser(limits.memory, level.read_number("memory.high"));
      ancestors.push_back({next, limits, restricts_cpuset(level), has_rules(level)});
    }
  }
  return ancestors;
}

}  // namespace jobhook::cgroup
