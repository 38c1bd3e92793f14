#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/report/run.h"

// Round figures to ask for, spelled as the user spelled the limit.
namespace jobhook::report {

inline constexpr double kMebibyte = 1 << 20;
// A runtime needs about this much to start a container.
inline constexpr double kLeastLimit = 16 * kMebibyte;

// "6.5G": at least the size.
std::string size_to_ask(uint64_t bytes);

// One limit, in the place where the user sets it.
class LimitSetting {
 public:
  // `key` is one of the table of limits, such as "memory".
  static LimitSetting of_job(const RunRecord& run, std::string_view key);
  static LimitSetting of_step(const RunRecord& run, const Step& step, std::string_view key);
  static LimitSetting memory_of_container(const RunRecord& run, const TaskRecord& task);
  static LimitSetting memory_of_allocation(const RunRecord& run);
  static LimitSetting of_task(const RunRecord& run, const TaskRecord& task, std::string_view key);

  // "--memory", or "io.jobhook.job.memory".
  [[nodiscard]] const std::string& name() const { return name_; }
  // "--memory=512M": at least the value, if the settings allow that.
  [[nodiscard]] std::string at(double value) const;
  // "try --memory=512M", or else what stands in the way of that.
  [[nodiscard]] std::string raise_to(double value) const;
  // The figure that `at` gives.
  [[nodiscard]] double rounded(double value) const;

 private:
  friend std::string size_to_ask(uint64_t bytes);
  enum class Notation { kJobhook, kWholeNumbers, kKubernetes };

  LimitSetting(std::string name, Notation notation) : name_{std::move(name)}, notation_{notation} {}
  LimitSetting(const Level& level, std::string_view level_name, std::string_view key);

  [[nodiscard]] std::string text_of(double value) const;

  std::string name_;
  Notation notation_ = Notation::kJobhook;
  Unit unit_ = Unit::kMemory;
  double shares_ = 1;  // The limit is this many times the figure that is given.
  std::optional<double> now_;
  std::optional<double> cap_;
  std::optional<double> job_limit_;  // For a limit beneath the job's.
};

}  // namespace jobhook::report
