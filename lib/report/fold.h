#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "lib/report/run.h"

namespace jobhook::report {

// Turns the lines of one record into a RunRecord.
class Fold {
 public:
  // `outline` is what the file's name tells, and stands if the first line is damaged.
  Fold(RunRecord outline, std::string path, bool keeps_samples);

  // Skips a damaged line, and refuses a record of a newer format.
  void add_line(std::string_view line);
  void add_event(const Json& event);

  [[nodiscard]] const RunRecord& so_far() const { return run_; }
  // A record with no end that is not still being written is `lost`.
  RunRecord finish(bool is_being_written) &&;

 private:
  void count_nested_tasks_once();
  Step& step(const std::string& name);
  TaskRecord& task(const std::string& step_name, std::optional<int> number);
  Level& level(const std::optional<std::string>& step_name);

  void apply(const record::JobStart& event, sys::WallTime time);
  void apply(const record::StepStart& event, sys::WallTime time);
  void apply(const record::TaskStart& event, sys::WallTime time);
  void apply(const record::Adopt& event, sys::WallTime time);
  void apply(const record::OomKill& event, sys::WallTime time);
  void apply(const record::Update& event, sys::WallTime time);
  void apply(const record::SegmentMade& event, sys::WallTime time);
  void apply(const record::UsageSoFar& event, sys::WallTime time);
  void apply(const record::Samples& event, sys::WallTime time);
  void apply(const record::Processes& event, sys::WallTime time);
  void apply(const record::Waits& event, sys::WallTime time);
  void apply(const record::History& event, sys::WallTime time);
  void apply(const record::BeforeStop& event, sys::WallTime time);
  void apply(const record::WarningSent& event, sys::WallTime time);
  void apply(const record::Escape& event, sys::WallTime time);
  void apply(const record::Stop& event, sys::WallTime time);
  void apply(const record::TaskEnd& event, sys::WallTime time);
  void apply(const record::Trace& event, sys::WallTime time);
  void apply(const record::JobEnd& event, sys::WallTime time);

  template <typename... Events>
  void apply_one_of(const Json& event, sys::WallTime time);

  RunRecord run_;
  std::string path_;
  bool keeps_samples_;
  bool started_ = false;
  size_t lines_ = 0;
  size_t damaged_lines_ = 0;
  size_t first_damaged_line_ = 0;
  std::map<std::string, size_t> step_at_;
  std::map<std::pair<std::string, int>, size_t> task_at_;
  std::set<std::string> started_steps_;
  std::set<std::string> segment_names_;
};

}  // namespace jobhook::report
