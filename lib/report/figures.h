#pragma once

#include <optional>
#include <string>

#include "lib/report/run.h"
#include "lib/report/table.h"

namespace jobhook::report {

// Whose a run is. All but the first are Slurm's.
struct Labels {
  std::optional<std::string> user;
  std::optional<std::string> name;
  std::optional<std::string> account;
  std::optional<std::string> partition;
  std::optional<std::string> array_index;
};
JOBHOOK_JSON(Labels, user, name, account, partition, array_index)

struct Label {
  std::optional<std::string> Labels::*member;
  const char* key;  // In JSON, CSV and metrics.
  const char* heading;
};
inline constexpr auto kLabels = std::to_array<Label>({{&Labels::user, "user", "User"},
                                                      {&Labels::name, "slurm_name", "Name"},
                                                      {&Labels::account, "account", "Account"},
                                                      {&Labels::partition, "partition", "Partition"},
                                                      {&Labels::array_index, "array_index", "Index"}});

// Adds a column for each label that some row has, but for those with these keys.
void add_label_columns(Table& table, const std::vector<Labels>& rows,
                       const std::vector<std::string>& left_out);
// The number, for a user with no name.
std::string user_name(uid_t uid);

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
  Labels labels;
};
JOBHOOK_JSON(RunFigures, job, run, uid, host, started_at, ended_at, outcome, seconds, tasks, oom_kills,
             leftovers, limit, usage, asked, labels)

RunFigures figures_of(const RunRecord& run);

}  // namespace jobhook::report
