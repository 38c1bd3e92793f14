#pragma once

#include <optional>
#include <string>

#include "lib/report/run.h"

namespace jobhook::report {

// What a line of a list says of a run. It can be sent to another process.
struct RunFigures {
  std::string job;
  std::string run;
  uid_t uid = 0;
  std::string host;
  std::string started_at;
  std::optional<std::string> ended_at;
  std::optional<std::string> outcome;
  double seconds = 0;
  uint64_t tasks = 0;
  uint64_t oom_kills = 0;
  uint64_t leftovers = 0;
  std::optional<uint64_t> limit;
  record::Usage usage;
  std::optional<uint64_t> asked;  // The limit, or else what its steps' and containers' came to.
};
JOBHOOK_JSON(RunFigures, job, run, uid, host, started_at, ended_at, outcome, seconds, tasks, oom_kills,
             leftovers, limit, usage, asked)

RunFigures figures_of(const RunRecord& run);

}  // namespace jobhook::report
