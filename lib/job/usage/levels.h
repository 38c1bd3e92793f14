#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lib/cgroup/memory_use.h"
#include "lib/job/store/run.h"

// The figures that a cgroup keeps. Those of a step or job can't be added up from its tasks'.
namespace jobhook::job {

// Brings `progress` up to date, and `freed`, which is what each process has given up. Nothing if the cgroup
// is gone.
std::optional<cgroup::MemoryUse> sample_cgroup(const cgroup::Cgroup& cgroup, Progress& progress,
                                               std::map<pid_t, uint64_t>* freed = nullptr);
// The counters that lose nothing by being read only when they are to be recorded.
void read_totals(const cgroup::Cgroup& cgroup, record::Usage& usage);
// The same for the forks and the CPU time that limits have refused it.
void read_refusals(const cgroup::Cgroup& cgroup, record::Usage& usage);

// Of a step or, with none named, of the job. Empty if the run has no tree.
cgroup::Cgroup level_cgroup(const Run& run, const std::optional<std::string>& step);
void sample_job(const Run& run, const cgroup::Cgroup& level, Progress& progress);

// Each takes a sample, adds the counters, and gives what is to be recorded.
record::UsageSoFar step_usage(const Run& run, const std::string& step, Progress& progress);
record::UsageSoFar job_usage(const Run& run, Progress& progress);

}  // namespace jobhook::job
