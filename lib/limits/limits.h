#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "lib/sys/json.h"

// Every limit that a job or step can have. The annotations, flags, cgroup files, systemd properties and
// records all follow from the table below.
namespace jobhook {

// An empty member is no limit.
struct Limits {
  std::optional<uint64_t> memory;
  std::optional<uint64_t> swap;  // On top of memory.
  std::optional<double> time_seconds;
  std::optional<uint64_t> pids;
  std::optional<double> cpus;
  std::optional<uint64_t> shm;

  bool operator==(const Limits&) const = default;
  [[nodiscard]] bool any() const { return *this != Limits{}; }
  [[nodiscard]] Limits memory_part() const { return {.memory = memory, .swap = swap}; }
};

enum class Unit { kMemory, kBytes, kNonzeroBytes, kSeconds, kCount, kCpus };

template <typename Value>
struct Limit {
  std::optional<Value> Limits::*member;
  std::string_view key;  // As in the annotation job.KEY and the flag --job-KEY.
  Unit unit;
  const char* record_field;
  const char* job_help;
  const char* step_help = nullptr;  // Only a limit that has one can be set on a step.
  // These are empty for a limit that no cgroup enforces.
  std::string_view controller;
  const char* v1_file = nullptr;
  const char* v2_file = nullptr;
  const char* systemd_property = nullptr;

  [[nodiscard]] constexpr bool is_for_tasks_too() const { return key == "memory" || key == "time"; }
  // jobhook can sample memory and swap, but any other limit needs the task to be in the job's cgroup.
  [[nodiscard]] constexpr bool needs_job_cgroup() const {
    return !controller.empty() && key != "memory" && key != "swap";
  }
};

// clang-format off
inline constexpr std::tuple kLimits{
    Limit<uint64_t>{&Limits::memory, "memory", Unit::kMemory, "memory",
                    "The job's memory limit, such as 4G", "The step's memory limit",
                    "memory", "memory.limit_in_bytes", "memory.max", "MemoryMax"},
    Limit<uint64_t>{&Limits::swap, "swap", Unit::kBytes, "swap",
                    "Swap on top of it; none by default", "Swap on top of it; none by default",
                    "memory", "memory.memsw.limit_in_bytes", "memory.swap.max", "MemorySwapMax"},
    Limit<double>{&Limits::time_seconds, "time", Unit::kSeconds, "time_seconds",
                  "The job's time limit, such as 15m", "The step's time limit"},
    Limit<uint64_t>{&Limits::pids, "pids", Unit::kCount, "pids",
                    "The most processes and threads", nullptr,
                    "pids", "pids.max", "pids.max", "TasksMax"},
    Limit<double>{&Limits::cpus, "cpus", Unit::kCpus, "cpus",
                  "CPUs' worth of time", nullptr,
                  "cpu", "cpu.cfs_quota_us", "cpu.max", "CPUQuotaPerSecUSec"},
    Limit<uint64_t>{&Limits::shm, "shm", Unit::kNonzeroBytes, "shm",
                    "A /dev/shm that the job's containers share"},
};
// clang-format on

template <typename Visit>
void for_each_limit(Visit visit) {
  std::apply([&](const auto&... limit) { (visit(limit), ...); }, kLimits);
}

// The lower of each.
Limits tighter(Limits first, const Limits& second);
// Only those that a cgroup enforces.
Limits cgroup_part(Limits limits);
// The memory controller, and those of any other limits that are set.
std::vector<std::string_view> controllers_of(const Limits& limits);
// The keys of those that are set and need the job's cgroup.
std::vector<std::string_view> keys_needing_job_cgroup(const Limits& limits);

void json_fields(auto& field, Limits& limits) {
  for_each_limit([&](const auto& limit) { field(limit.record_field, limits.*limit.member); });
}

}  // namespace jobhook
