#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/report/run.h"

// A Slurm job has many runs on a node: one for each step that is watched, and others for the containers and
// commands in it. They are shown as one.
namespace jobhook::report {

inline constexpr std::string_view kSlurmPrefix = "slurm-";

// Whether the run is named after its Slurm job, and so stands for that.
bool is_allocation(const RunRecord& run);
bool is_watched(const RunRecord& run);
bool is_slurms_limit(const RunRecord& run, std::optional<uint64_t> limit);
// A job that is requeued keeps its id, and two clusters can have the same.
bool is_same_try(const record::Launcher& one, const record::Launcher& other);

// One run from those of one host, which come newest first. It has the id of the oldest.
RunRecord combine(std::vector<RunRecord> runs);
// Once it has all of its hosts: has the script decide the outcome, and notes what no record has.
void complete_allocation(RunRecord& run);
// An srun is no escape where its step is watched.
void forget_sruns(RunRecord& run);

// Says so if one of the step's nodes has no record.
std::optional<std::string> missing_host(const Step& step);

// One run from the members of a job array. Each is one of its parts, and its figures are those of the
// largest.
RunRecord sum_up_array(const std::string& id, std::vector<RunRecord> members);
// For people: it has each member's name wherever it had a host's.
RunRecord told_by_member(RunRecord array);

}  // namespace jobhook::report
