#include "lib/job/oom/witnesses.h"

#include <fcntl.h>
#include <algorithm>
#include <tuple>
#include "lib/cgroup/limits.h"
#include "lib/job/engines/facts.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/model/tree.h"
#include "lib/job/usage/observer.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

using cgroup::Cgroup;
using Counter = OomState::Counter;

// The kernel fixes its number.
bool in_first_pid_namespace() { return sys::read_link("/proc/self/ns/pid") == "pid:[4026531836]"; }

// Several watchers can see one kill in a scheduler's cgroup, and only one can make its mark.
bool claim(const Run& run, const Cgroup& cgroup, uint64_t ordinal) {
  const std::string mark = fmt::format("kill.{}.{}", cgroup.inode().value_or(0), ordinal);
  return sys::Fd{::openat(run.dir().fd(), mark.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)} ||
         errno != EEXIST;
}

}  // namespace

std::unique_ptr<OomWitnesses> OomWitnesses::of(const Run& run, const Task& task, const TaskCgroups& cgroups,
                                               uint64_t recorded) {
  const Placement& placement = task.placement();
  OomState state{.settled = recorded};
  if (task.dies_with_init()) state.fatal_init = task.workload()->init.pid;
  if (!cgroups.counters) {
    const cgroup::Path& shared = placement.nearby.parent;
    if (!placement.selector() || !shared) return nullptr;
    const auto& allocation = run.state.allocation;
    state.counter =
        allocation && !run.state.is_beside_steps && sys::is_within(shared.memory(), allocation->cgroup)
            ? Counter::kAllocation
            : Counter::kShared;
    return std::make_unique<OomWitnesses>(
        task, state, Cgroup{shared}, std::vector<OomLevel>{{record::LimitLevel::kOutside, shared.memory()}});
  }
  const Cgroup origin = task.is<Container>() || task.is<WatchedStep>() ? cgroups.origin : cgroups.leaf(task);
  auto own = std::make_unique<OomWitnesses>(task, state, cgroups.counters,
                                            oom_levels(run.state, task, origin.path().memory()));
  const bool sums_kills = cgroup::features().sums_oom_kills;
  own->has_lost_counter_ = !sums_kills && !origin && task.is<Container>() && !placement.has_left_origin();
  // The task's only cgroup is the runtime's, which goes as soon as it is empty. The log is no stand-in,
  // since the kernel leaves out lines when there are many.
  if (placement.is<OwnCgroup>() && task.is<Container>() && sums_kills)
    own->monitor_.outlast(Cgroup::at(outermost_cgroup(cgroups.counters.path().memory())));
  return own;
}

OomWitnesses::OomWitnesses(const Task& task, OomState state, const Cgroup& victims,
                           std::vector<OomLevel> levels)
    : step_{task.step},
      number_{task.number},
      tasks_limit_{task.limits.memory},
      state_{std::move(state)},
      levels_{std::move(levels)},
      cgroups_{open_levels()},
      victims_{victims},
      monitor_{victims, cgroups_} {
  if (state_.counter == Counter::kOwn) {
    log_.emplace();
  } else {
    state_.settled = count_kills();
    shared_limit_ = tightest_outside();
  }
}

std::vector<Cgroup> OomWitnesses::open_levels() {
  std::vector<Cgroup> cgroups;
  for (OomLevel& level : levels_) {
    const Cgroup& cgroup = cgroups.emplace_back(cgroup::Path::at(level.path).only({"memory"}));
    // The runtime's cgroups may be gone by the time of a kill, and jobhook's levels are not.
    if (level.level == record::LimitLevel::kContainer || levels_.size() <= 2)
      level.limit = cgroup::read_memory_limit(cgroup);
  }
  return cgroups;
}

// What fills a pod's limit may be no task's, such as the files that an earlier container left in a volume.
Cgroup OomWitnesses::tightest_outside() const {
  Cgroup tightest = victims_;
  std::optional<uint64_t> least;
  for (std::string path = levels_.front().path;; path = sys::parent_of(path)) {
    const Cgroup above{cgroup::Path::at(path).only({"memory"})};
    if (const auto limit = cgroup::read_memory_limit(above); limit && *limit <= least.value_or(UINT64_MAX))
      std::tie(tightest, least) = std::tie(above, limit);
    if (path.empty()) return tightest;
  }
}

void OomWitnesses::reread_limit(size_t level) {
  if (const auto limit = cgroup::read_memory_limit(cgroups_[level]);
      limit || cgroup::still_has_memory_files(cgroups_[level]))
    levels_[level].limit = limit;
}

void OomWitnesses::reread_limits() {
  for (size_t level = 0; level < levels_.size(); ++level) {
    reread_limit(level);
    if (levels_[level].limit) cgroups_[level].keep_files_open();
  }
  if (shared_limit_) shared_limit_.keep_files_open();
}

std::optional<uint64_t> OomWitnesses::limit() const {
  std::optional<uint64_t> tightest = shared_limit_ ? cgroup::read_memory_limit(shared_limit_) : std::nullopt;
  for (const OomLevel& level : levels_) tightest = sys::lesser(tightest, level.limit);
  return tightest;
}

std::optional<uint64_t> OomWitnesses::room(uint64_t ample) const {
  const auto room_in = [&](const Cgroup& cgroup, std::optional<uint64_t> limit) -> std::optional<uint64_t> {
    const auto current = limit ? cgroup::read_memory_in_use(cgroup) : std::nullopt;
    if (!current) return std::nullopt;
    const auto use = *current + ample > *limit ? cgroup::read_memory(cgroup) : std::nullopt;
    return sys::minus(*limit, use ? memory_of(*use).certain : *current);
  };
  if (shared_limit_) return room_in(shared_limit_, limit());
  std::optional<uint64_t> least;
  std::optional<uint64_t> outer;
  for (size_t i = 0; i < levels_.size(); ++i) {
    // One that is no tighter than a limit above it has no less room.
    if (levels_[i].limit < outer || !outer)
      least = sys::lesser(least, room_in(cgroups_[i], levels_[i].limit));
    outer = sys::lesser(outer, levels_[i].limit);
  }
  return least;
}

uint64_t OomWitnesses::count_kills() {
  return state_.counter == Counter::kOwn ? monitor_.count_kills() : monitor_.count_own_kills();
}

// The order of these reads is all that makes them agree.
OomReading OomWitnesses::observe(ProcessSet& processes, ProcessTable& table, bool is_last) {
  OomReading seen{.now = sys::now(), .is_last = is_last};
  // A kill is counted before its victim is signalled, so one that has exited before a count is in that count.
  table.note_exits();
  // Before all else that takes time, since the count can go with the cgroup at any moment.
  seen.counted = count_kills();
  seen.events = monitor_.new_events();
  // The event comes before the count,
  if (!seen.events.empty()) seen.counted = count_kills();
  seen.has_counter = monitor_.has_counter();
  // and so does the log's line. In this order no kill is counted without its line.
  for (cgroup::LoggedKill& kill :
       log_ ? log_->kills_within(victims_.path().memory()) : std::vector<cgroup::LoggedKill>{})
    seen.logged.push_back(
        {level_containing(levels_, kill.limit_cgroup), kill.pid, std::move(kill.name), kill.memory});

  const bool has_kill = seen.counted > state_.settled || !seen.logged.empty();
  if (has_kill && seen.events.empty()) seen.events = monitor_.new_events();
  if (!has_kill && seen.events.empty()) {
    if (!state_.expects_kill(seen.now)) table.rule_out_exited();
    return seen;
  }
  // List first: if memory is still full afterwards, the victim is on the list.
  const bool has_processes = table.hold_active(processes);
  if (!seen.events.empty()) had_ended_by_event_ = !has_processes;
  for (const size_t level : seen.events) reread_limit(level);
  note_memory(seen, seen.events.empty() ? state_.last_level(seen.now) : seen.events.front());
  if (!has_kill) return seen;
  // Only now is a victim's memory released, and only then is the victim read. An event can be announced late.
  seen.candidates = table.candidates((state_.expects_kill(seen.now) ? state_.event_at : seen.now) - 100ms);
  seen.may_lack_victim = table.may_have_missed_one();
  if (!seen.logged.empty()) state_.trusts_logged_pids = in_first_pid_namespace();
  return seen;
}

void OomWitnesses::note_memory(OomReading& seen, std::optional<size_t> level) {
  if (!level && !shared_limit_) return;
  const Cgroup limited = level > 0U ? cgroups_[*level] : tightest_outside();
  const auto use = cgroup::read_memory(limited);
  if (!seen.events.empty()) at_event_ = use;
  const auto limit = cgroup::read_memory_limit(limited);
  if (!use || !limit) return;
  seen.is_still_full = use->without_cache() + use->kernel >= *limit - *limit / 8;
  const auto own = shared_limit_ ? use : cgroup::read_memory(victims_);
  if (own) seen.held = sys::minus(*limit, sys::minus(use->current, own->current) + own->shared + own->kernel);
}

record::OomKill OomWitnesses::describe(const Run& run, const Attribution& found, const Progress& progress) {
  record::OomKill kill{
      .step = step_, .task = number_, .pid = found.pid, .name = found.name, .memory = found.memory};
  if (kill.memory) kill.memory_is_sampled = false;
  if (at_event_ && state_.last_level(sys::now())) {
    kill.shared_memory = at_event_->shared;
    kill.kernel_memory = at_event_->kernel;
  }
  // A container's own tmpfs goes with it.
  if (had_ended_by_event_ && !shared_limit_) record::raise(kill.shared_memory, progress.last.shared);
  if (!found.level) return kill;

  // The cgroup, and so its limit, may be gone by now.
  const size_t level = *found.level;
  const Mirror mirror = shared_limit_ ? Mirror{} : progress.mirror;
  const bool is_scope = level > 0 && levels_[level].path.ends_with(".scope") && !levels_[level].limit;
  if (mirror.written && (level + 1 == levels_.size() || is_scope))
    levels_[level].limit = mirror.written->memory;
  reread_limit(level);
  kill.limit_level = limit_level(run.state, levels_, level, mirror);
  kill.limit = level > 0 ? levels_[level].limit
                         : left_behind(cgroup::read_ancestors(cgroups_[0].path()), "").limits.memory;
  // The task's level also has what its engine has set, and the kernel rounds a limit down to a page.
  if (kill.limit_level == record::LimitLevel::kContainer && kill.limit && tasks_limit_ &&
      *tasks_limit_ < *kill.limit + process::page_size())
    kill.limit_level = record::LimitLevel::kTask;
  // A pod with one container has that one's limit too, and reaches it first by its sandbox's few pages.
  // With more, they have the same limit only if they have it from the pod.
  if (level == 0 && kill.limit && kill.limit == mirror.own.memory &&
      std::ranges::count_if(run.task_ids(), std::not_fn(is_hold_id)) <= 1)
    kill.limit_level = record::LimitLevel::kContainer;
  return kill;
}

std::vector<record::OomKill> OomWitnesses::new_kills(const Run& run, ProcessSet& processes,
                                                     ProcessTable& table, const Progress& progress,
                                                     bool is_last) {
  const OomReading seen = observe(processes, table, is_last);
  std::vector<record::OomKill> kills;
  for (const Attribution& found : attribute(state_, seen)) {
    if (found.candidate) table.rule_out(*found.candidate);
    if (state_.counter != Counter::kAllocation || claim(run, victims_, found.ordinal))
      kills.push_back(describe(run, found, progress));
  }
  return kills;
}

OomEvidence OomWitnesses::evidence() const {
  if (state_.counter != Counter::kOwn)
    return {.has_counter = state_.counter == Counter::kAllocation && victims_.exists()};
  return {.has_counter = monitor_.has_counter() && !has_lost_counter_,
          .explains_every_event = cgroup::OomMonitor::sees_every_event() && !state_.has_unexplained_event};
}

}  // namespace jobhook::job
