#include "lib/job/model/oom.h"

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/job/model/tree.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {

using record::LimitLevel;

std::vector<OomLevel> oom_levels(const RunState& run, const Task& task, const std::string& origin) {
  if (task.is<WatchedStep>()) {
    const std::string& job = task.workload()->launch->job.job_cgroup.value();
    return {
        {LimitLevel::kOutside, sys::parent_of(job)}, {LimitLevel::kJob, job}, {LimitLevel::kStep, origin}};
  }
  if (task.placement().is_sampled())
    return {{LimitLevel::kOutside, sys::parent_of(origin)}, {LimitLevel::kContainer, origin}};
  const Tree& tree = run.tree.value();
  std::vector<OomLevel> levels{{LimitLevel::kOutside, sys::parent_of(sys::parent_of(tree.job))}};
  if (run.user_memory) levels.push_back({LimitLevel::kUser, sys::parent_of(tree.job)});
  levels.push_back({LimitLevel::kJob, tree.job});
  levels.push_back({LimitLevel::kStep, step_path(tree, task.step)});
  if (task.number) levels.push_back({LimitLevel::kContainer, task.level});
  if (task.placement().has_left_origin() || !sys::is_within(origin, task.level) || origin == task.level)
    return levels;
  // A runtime may put its cgroup inside a scope.
  if (sys::parent_of(origin) != task.level)
    levels.push_back({LimitLevel::kContainer, sys::parent_of(origin)});
  levels.push_back({LimitLevel::kContainer, origin});
  return levels;
}

size_t level_containing(const std::vector<OomLevel>& levels, const std::optional<std::string>& limit_cgroup) {
  size_t level = limit_cgroup ? levels.size() - 1 : 0;
  while (level > 0 && !sys::is_within(*limit_cgroup, levels[level].path)) --level;
  return level;
}

LimitLevel limit_level(const RunState& run, const std::vector<OomLevel>& levels, size_t level,
                       const Mirror& mirror) {
  // The kernel rounds a limit down to a page.
  constexpr uint64_t kLargestPage = 64 << 10;
  const auto& [name, path, limit] = levels[level];
  if (name == LimitLevel::kJob) return level_of_job_limit(run);
  if (!limit) return name;
  // A runtime may have systemd put the engine's limit on the scope above its own cgroup.
  if (level == 0) return path.ends_with(".scope") && levels.size() == 2 ? LimitLevel::kContainer : name;
  const bool is_mirrored = name == LimitLevel::kContainer && mirror.level &&
                           *limit + kLargestPage > mirror.written.value_or(Limits{}).memory;
  return is_mirrored ? *mirror.level : name;
}

// The victim's memory is free by now, but its step had all of the limit that the rest had not.
std::map<std::string, uint64_t> used_before(const RunState& run, const record::OomKill& kill,
                                            std::map<std::string, uint64_t> used) {
  if (kill.limit && kill.limit_level == record::LimitLevel::kStep) used[kill.step] = *kill.limit;
  if (kill.limit && kill.limit_level == record::LimitLevel::kJob) {
    uint64_t rest = 0;
    for (const auto& [step, bytes] : used) rest += step == kill.step ? 0 : bytes;
    for (const config::Segment& segment : run.segments)
      rest += segment.backend == "hugetlb" ? 0 : segment.size;
    used[kill.step] = std::max(used[kill.step], sys::minus(*kill.limit, rest));
  }
  return used;
}

bool are_oom_kills_complete(const OomEvidence& evidence, const record::TaskEnd& end) {
  // An event that ends init can be taken for the removal of its cgroup.
  const bool init_lived_on = end.stopped_by || end.exit_code.value_or(128 + SIGKILL) != 128 + SIGKILL;
  return evidence.has_counter || (evidence.explains_every_event && init_lived_on) ||
         evidence.other_kills_nearby == 0;
}

}  // namespace jobhook::job
