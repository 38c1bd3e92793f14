#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/sys/json.h"

// Recognises the scheduler's or CI system's job that a process runs in.
namespace jobhook::launcher {

struct Job {
  std::string system;  // As the `detect` setting spells it.
  std::string id;
  std::string name;  // For jobhook's job.
  std::optional<std::string> step;
  std::optional<std::string> rank;
  std::optional<std::string> job_cgroup;
  std::optional<std::string> step_owner;  // The name of the ancestor that lives as long as the step.
  // As the scheduler has them. The alias is its other id for a task of an array, such as "7_1".
  std::optional<std::string> own_name;
  std::optional<std::string> account;
  std::optional<std::string> partition;
  std::optional<std::string> alias;
  std::optional<int64_t> end_time;  // When its time limit is reached, in seconds since the epoch.
  std::optional<uint64_t> cpus;     // How many it has on this host.
  std::optional<std::string> cluster;
  std::optional<uint64_t> restarts;           // How often it has been requeued.
  std::optional<uint64_t> mebibytes_per_cpu;  // If its memory was asked for in that way.
  std::optional<uint64_t> step_hosts;
  std::optional<std::string> asked_by;  // The run of the `jobhook run` beneath which it was asked for.
};
JOBHOOK_JSON(Job, system, id, name, step, rank, job_cgroup, step_owner, own_name, account, partition, alias,
             end_time, cpus, cluster, restarts, mebibytes_per_cpu, step_hosts, asked_by)

// `environment` holds NAME=VALUE entries, and `cgroup` is the same process's path.
std::optional<Job> detect(const std::vector<std::string>& systems,
                          const std::vector<std::string>& environment, std::string_view cgroup);

// Whether a scheduler made this cgroup, whatever `detect` says.
bool is_scheduler_cgroup(std::string_view cgroup);

}  // namespace jobhook::launcher
