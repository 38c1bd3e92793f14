#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/job/model/admission.h"

// Which limit an OOM kill by the kernel is put on, and whether one can have been missed.
namespace jobhook::job {

struct OomLevel {
  record::LimitLevel level;
  std::string path;
  std::optional<uint64_t> limit;  // As last seen: the cgroup may be gone by the time of a kill.
};

// The cgroups whose limits can kill in a task that has a cgroup, from the outermost inwards. The first
// stands for all above it. `origin` is empty if the runtime has removed it.
std::vector<OomLevel> oom_levels(const RunState& run, const Task& task, const std::string& origin);
// The place of the level whose cgroup the kernel's log has named.
size_t level_containing(const std::vector<OomLevel>& levels, const std::optional<std::string>& limit_cgroup);
// Some cgroups carry a limit that is another level's.
record::LimitLevel limit_level(const RunState& run, const std::vector<OomLevel>& levels, size_t level,
                               const Mirror& mirror);

// What each step used just before the kill, given what it uses after.
std::map<std::string, uint64_t> used_before(const RunState& run, const record::OomKill& kill,
                                            std::map<std::string, uint64_t> used);

struct OomEvidence {
  bool has_counter = false;  // The task's own could be read to the end.
  bool explains_every_event = false;
  // How many more the parent cgroup has counted since the start than the task has recorded, if that is known.
  std::optional<uint64_t> other_kills_nearby;
};
bool are_oom_kills_complete(const OomEvidence& evidence, const record::TaskEnd& end);

}  // namespace jobhook::job
