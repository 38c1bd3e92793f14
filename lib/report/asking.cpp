#include "lib/report/asking.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "lib/report/allocation.h"
#include "lib/sys/numbers.h"

namespace jobhook::report {
namespace {

constexpr double kGibibyte = 1024 * kMebibyte;

std::optional<double> value_of(const Limits& limits, std::string_view key) {
  std::optional<double> value;
  for_each_limit([&](const auto& limit) {
    if (limit.key == key) value = limits.*limit.member;
  });
  return value;
}

double round_up(double value, double grain) { return std::ceil(value / grain) * grain; }

bool is_multiple(double value, double grain) { return std::fmod(value, grain) == 0; }

}  // namespace

LimitSetting::LimitSetting(const Level& level, std::string_view level_name, std::string_view key)
    : now_{value_of(level.limits, key)}, cap_{value_of(level.caps, key)} {
  for_each_limit([&](const auto& limit) {
    if (limit.key == key) unit_ = limit.unit;
  });
  // An older record does not say how its limits were given, so it gets the bare key.
  name_ = fmt::format("{}{}.{}", level.flags ? "io.jobhook." : "", level_name, key);
  if (level.flags && level.flags->contains(std::string{key})) name_ = level.flags->at(std::string{key});
}

LimitSetting LimitSetting::of_job(const RunRecord& run, std::string_view key) {
  return key == "memory" && is_slurms_limit(run, run.limits.memory) ? memory_of_allocation(run)
                                                                    : LimitSetting{run, "job", key};
}

LimitSetting LimitSetting::of_task(const RunRecord& run, const TaskRecord& task, std::string_view key) {
  record::Flags flags;
  if (task.start.command || task.start.parent) flags.emplace(key, fmt::format("--task-{}", key));
  LimitSetting setting{Level{.limits = task.start.limits, .caps = run.caps, .flags = flags}, "task", key};
  setting.job_limit_ = value_of(run.limits, key);
  return setting;
}

LimitSetting LimitSetting::of_step(const RunRecord& run, const Step& step, std::string_view key) {
  const bool is_slurms = key == "memory" && step.watched() != nullptr;
  LimitSetting setting =
      is_slurms ? LimitSetting{"srun --mem", Notation::kWholeNumbers} : LimitSetting{step, "step", key};
  setting.cap_ = sys::lesser(setting.cap_, value_of(run.caps, key));
  setting.job_limit_ = value_of(run.limits, key);
  return setting;
}

LimitSetting LimitSetting::memory_of_container(const RunRecord& run, const TaskRecord& task) {
  LimitSetting setting = task.start.pod ? LimitSetting{"resources.limits.memory", Notation::kKubernetes}
                                        : LimitSetting{"the container's --memory", Notation::kWholeNumbers};
  setting.now_ = task.memory_limit();
  setting.cap_ = run.caps.memory;
  setting.job_limit_ = run.limits.memory;
  return setting;
}

LimitSetting LimitSetting::memory_of_allocation(const RunRecord& run) {
  const RunRecord& host = run.hosts().front();
  const uint64_t each = host.launcher ? host.launcher->mebibytes_per_cpu.value_or(0) : 0;
  if (each == 0 || !host.allocated_memory) return {"--mem", Notation::kWholeNumbers};
  LimitSetting setting{"--mem-per-cpu", Notation::kWholeNumbers};
  setting.shares_ = std::max(
      std::round(static_cast<double>(*host.allocated_memory) / kMebibyte / static_cast<double>(each)), 1.0);
  return setting;
}

double LimitSetting::rounded(double value) const {
  if (unit_ == Unit::kSeconds) {
    value = round_up(value, value < 120 ? 1 : value < 7200 ? 60 : 3600);
  } else if (unit_ != Unit::kCount && unit_ != Unit::kCpus) {
    value = std::max(value, kLeastLimit);
    value = round_up(value, std::exp2(std::floor(std::log2(value)) - 3));
  }
  return std::min(value, cap_.value_or(value));
}

std::string LimitSetting::text_of(double value) const {
  if (unit_ == Unit::kCount || unit_ == Unit::kCpus) return fmt::format("{}", value);
  if (unit_ == Unit::kSeconds) {
    if (value >= 7200 && is_multiple(value, 3600)) return fmt::format("{}h", value / 3600);
    return value >= 120 && is_multiple(value, 60) ? fmt::format("{}m", value / 60)
                                                  : fmt::format("{}s", value);
  }
  const char* binary = notation_ == Notation::kKubernetes ? "i" : "";
  if (value >= kGibibyte && is_multiple(value, notation_ == Notation::kJobhook ? kGibibyte / 2 : kGibibyte))
    return fmt::format("{}G{}", value / kGibibyte, binary);
  return fmt::format("{}M{}", std::floor(value / kMebibyte), binary);
}

std::string size_to_ask(uint64_t bytes) {
  const LimitSetting any{"", LimitSetting::Notation::kJobhook};
  return any.text_of(any.rounded(static_cast<double>(bytes)));
}

std::string LimitSetting::at(double value) const {
  return fmt::format("{}{}{}", name_, notation_ == Notation::kKubernetes ? ": " : "=",
                     text_of(rounded(value / shares_)));
}

std::string LimitSetting::raise_to(double value) const {
  if (cap_ && now_ >= cap_)
    return fmt::format("have the settings' cap of {} raised, since that is the obstacle", text_of(*cap_));
  const bool is_above_job = job_limit_ && rounded(value) > *job_limit_;
  return fmt::format("try {}{}{}", at(value), cap_ && value > *cap_ ? ", which is the settings' cap" : "",
                     is_above_job ? ", and raise the job's limit to match" : "");
}

}  // namespace jobhook::report
