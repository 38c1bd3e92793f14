#pragma once

#include "lib/report/run.h"

// One host's use over time, in a fixed number of equal slices.
namespace jobhook::report {

inline constexpr size_t kSlices = 420;

struct Series {
  std::string name;
  std::string title;
  const Level* level = nullptr;                              // None for the steps that are lumped together.
  std::vector<double> bytes = std::vector<double>(kSlices);  // The most in each slice, so a spike survives.
  std::vector<double> cpus = std::vector<double>(kSlices);   // The mean.
};

struct Timeline {
  sys::WallTime start;
  double seconds = 0;
  std::vector<Series> steps;  // Empty if there are no samples.
  Series job;

  // From 0 at the start to 1 at the end.
  [[nodiscard]] double place_of(sys::WallTime time) const;
};

// Past `most_steps`, the smallest share the last series.
Timeline timeline(const RunRecord& run, size_t most_steps);

}  // namespace jobhook::report
