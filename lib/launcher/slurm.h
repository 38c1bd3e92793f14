#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/launcher/launcher.h"

// What Slurm says of the steps that jobhook watches.
namespace jobhook::launcher {

inline constexpr std::string_view kBatchStep = "batch";

// One step on this node, as the plugin describes it.
struct SlurmStep {
  uid_t uid = 0;
  gid_t gid = 0;
  std::string job_id;
  std::string name;
  unsigned node = 0;
  unsigned cpus = 0;
  std::string cgroups;  // The text of /proc/PID/cgroup for one of its tasks.
  std::vector<gid_t> groups;
  std::vector<pid_t> pids;  // At least one.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;  // The user has chosen it.

  static SlurmStep parse(std::string_view description);
  [[nodiscard]] Job job(std::string_view cgroup) const;
};

// The cgroup that has all of a step's tasks, given that of one. Empty if that is not Slurm's.
std::string cgroup_of_tasks(std::string_view cgroup);

enum class SlurmVerdict { kUnknown, kGoesOn, kTimedOut, kEnded };
// From squeue's lines of a job's id, its state and the reason for that, while a step of the job is still
// there.
SlurmVerdict verdict_in(std::string_view listing, std::string_view job_id);
// [[DAYS-]HOURS:]MINUTES:SECONDS, as squeue writes it.
std::optional<std::chrono::seconds> parse_slurm_time(std::string_view text);

}  // namespace jobhook::launcher
