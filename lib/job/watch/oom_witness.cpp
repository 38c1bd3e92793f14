#include "lib/job/watch/oom_witness.h"

#include "lib/cgroup/counters.h"
#include "lib/job/state/levels.h"
#include "lib/process/meter.h"
#include "lib/sys/file.h"

namespace jobhook::job {
namespace {

// On v1 the kill is counted up to a tenth of a second after the shortage is announced.
constexpr sys::Duration kAlertTime = 500ms;

// The kernel fixes its number.
bool in_first_pid_namespace() { return sys::read_link("/proc/self/ns/pid") == "pid:[4026531836]"; }

}  // namespace

std::vector<OomWitness::Level> OomWitness::levels_of(const Run& run, const TaskState& task) {
  std::vector<Level> levels;
  const auto add = [&](const char* name, const std::string& path) {
    const cgroup::Group group = cgroup::Group::at(path).only({"memory"});
    levels.push_back({name, group, cgroup::read_limits(group).memory});
  };
  const std::string leaf = task.leaf.path().value_or("");
  if (task.placement == Placement::kNoCgroup) {
    add("outside", task.surroundings.path().value());
    return levels;
  }
  if (task.placement == Placement::kElsewhere) {
    add("outside", sys::parent_of(leaf));
    add("container", leaf);
    return levels;
  }
  const Tree& tree = run.state.tree.value();
  add("outside", sys::parent_of(sys::parent_of(tree.job)));
  if (run.state.user_memory) add("user", sys::parent_of(tree.job));
  add("job", tree.job);
  add("step", step_path(tree, task.step));
  if (task.number) add("container", task.cgroup);
  if (task.is_moved || task.kind != Kind::kContainer || !sys::is_within(leaf, task.cgroup) ||
      leaf == task.cgroup)
    return levels;
  if (sys::parent_of(leaf) != task.cgroup) add("container", sys::parent_of(leaf));  // crun's scope.
  add("container", leaf);
  return levels;
}

std::vector<cgroup::Group> OomWitness::groups_of(const std::vector<Level>& levels) {
  std::vector<cgroup::Group> groups;
  groups.reserve(levels.size());
  for (const Level& level : levels) groups.push_back(level.group);
  return groups;
}

OomWitness::OomWitness(const Run& run, const TaskState& task, uint64_t recorded)
    : task_{task},
      levels_{levels_of(run, task)},
      victims_{is_shared() ? task.surroundings : metered_group(task).only({"memory"})},
      counter_{levels_.back().group},
      monitor_{victims_, groups_of(levels_)},
      suspects_{task.has_own_pids && task.init ? std::optional{task.init->pid} : std::nullopt},
      recorded_{is_shared() ? cgroup::read_oom_kills(victims_).value_or(0) : recorded} {}

void OomWitness::note_shortages(Members& members) {
  const std::vector<uint64_t> shortages = monitor_.new_shortages();
  std::vector<size_t> short_levels;
  for (size_t i = 0; i < levels_.size(); ++i) {
    if (shortages[i] == 0) continue;
    const bool is_gone = !levels_[i].group.exists();
    if (!is_gone) levels_[i].limit = cgroup::read_limits(levels_[i].group).memory;
    // On v1 the removal of a cgroup raises the same event.
    const bool is_removal = is_gone && cgroup::host_version() == cgroup::Version::kV1 && shortages[i] == 1;
    if (!is_removal) short_levels.push_back(i);
  }
  if (short_levels.empty()) return;
  short_levels_ = std::move(short_levels);
  alert_until_ = sys::now() + kAlertTime;
  ++unexplained_;
  watch(members.list());
}

size_t OomWitness::level_in(const cgroup::LoggedKill& logged) const {
  if (!logged.limit_cgroup) return 0;
  for (size_t i = levels_.size() - 1; i > 0; --i) {
    if (sys::is_within(*logged.limit_cgroup, *levels_[i].group.path())) return i;
  }
  return 0;
}

void OomWitness::name_level(const Run& run, size_t level, record::OomKill& kill) const {
  kill.limit_level = levels_[level].name;
  kill.limit =
      levels_[level].group.exists() ? cgroup::read_limits(levels_[level].group).memory : levels_[level].limit;
  if (level == 0) kill.limit = cgroup::left_behind(levels_[0].group, "").limits.memory;
  // Two kinds of cgroup carry a limit that is another level's.
  if (kill.limit_level == "job" && limits_of(run.state).memory != run.state.memory)
    kill.limit_level = "outside";
  if (task_.placement == Placement::kElsewhere && kill.limit) {
    const Cap cap = cap_of(run, task_);
    const bool is_capped = cap.limits.memory && *kill.limit + process::page_size() > *cap.limits.memory;
    if (level > 0 && is_capped) kill.limit_level = cap.level;
    // crun has systemd put the engine's limit on the scope above its own cgroup.
    if (level == 0 && levels_[0].limit && levels_[0].group.path()->ends_with(".scope"))
      kill.limit_level = "container";
  }
}

// The counter proves a kill in the cgroup, and only a member's death by SIGKILL makes it this task's.
std::vector<record::OomKill> OomWitness::look_among_strangers(const Run& run) {
  if (cgroup::host_version() == cgroup::Version::kV2) monitor_.count_kills();  // Which quiets its descriptor.
  std::vector<record::OomKill> kills;
  for (const uint64_t counted = cgroup::read_oom_kills(victims_).value_or(0); recorded_ < counted;
       ++recorded_) {
    const auto victim = suspects_.take_victim(std::nullopt, Suspects::Proof::kSigkill);
    if (!victim && is_alert()) break;  // The signal follows the count.
    if (!victim) continue;
    kills.push_back({.step = task_.step,
                     .task = task_.number,
                     .pid = victim->pid,
                     .name = victim->name,
                     .killed_by = "kernel"});
    name_level(run, 0, kills.back());
  }
  return kills;
}

std::vector<record::OomKill> OomWitness::look(const Run& run, Members& members) {
  note_shortages(members);
  if (is_shared()) return look_among_strangers(run);
  // A kill is logged before it is counted, so in this order none is counted without its line.
  const uint64_t counted = monitor_.count_kills();
  const std::vector<cgroup::LoggedKill> logged = log_.kills_within(*victims_.path());
  const uint64_t count = std::max<uint64_t>(counted - std::min(counted, recorded_), logged.size());
  if (count > 0) note_shortages(members);

  std::vector<record::OomKill> kills(count,
                                     {.step = task_.step, .task = task_.number, .killed_by = "kernel"});
  for (size_t i = 0; i < kills.size(); ++i) {
    record::OomKill& kill = kills[i];
    std::optional<size_t> level;
    if (short_levels_.size() == 1 && sys::now() < alert_until_ + 10s) level = short_levels_.front();
    if (i < logged.size()) {
      level = level_in(logged[i]);
      kill.pid = logged[i].pid;
      kill.name = logged[i].name;
    }
    if (level) name_level(run, *level, kill);
    const auto victim = suspects_.take_victim(kill.name, Suspects::Proof::kAnyEnd);
    if (victim && !(kill.pid && in_first_pid_namespace())) kill.pid = victim->pid;
    if (victim && !kill.name) kill.name = victim->name;
  }
  recorded_ += count;
  if (count > 0 || (has_counter() && !is_alert())) unexplained_ = 0;
  return kills;
}

}  // namespace jobhook::job
