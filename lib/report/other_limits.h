#pragma once

#include <string>
#include <vector>

#include "lib/report/run.h"

// The ways in which a limit can fail or slow a job with no OOM kill or timeout to show for it.
namespace jobhook::report {

struct Obstacle {
  std::string what;
  std::string remedy;
  bool cut_work_short = false;  // The job's figures are then not those of all its work.
};

// The gravest first.
std::vector<Obstacle> obstacles(const RunRecord& run);

}  // namespace jobhook::report
