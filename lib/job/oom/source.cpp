#include "lib/job/oom/source.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "lib/cgroup/counters.h"
#include "lib/cgroup/kernel_log.h"
#include "lib/cgroup/limits.h"
#include "lib/cgroup/members.h"
#include "lib/cgroup/memory_use.h"
#include "lib/cgroup/oom_monitor.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/facts.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/oom/candidates.h"
#include "lib/process/priority.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

using cgroup::Cgroup;

// The kill can be counted up to a tenth of a second after the event.
constexpr sys::Duration kTimeToKill = 500ms;

// A smaller one that exits just then may well be the parent of a victim that was never seen.
uint64_t least_victim(std::optional<uint64_t> limit) { return limit.value_or(UINT64_MAX) / 4; }

// The kernel fixes its number.
bool in_first_pid_namespace() { return sys::read_link("/proc/self/ns/pid") == "pid:[4026531836]"; }

// What both sources that have a cgroup do: follow the OOM events of its limits, and who could be the victim.
class EventSource : public OomSource {
 public:
  EventSource(const Task& task, ProcessSet& processes, ProcessLog& process_log, const Cgroup& victims,
              std::vector<OomLevel> levels)
      : task_{task},
        processes_{processes},
        process_log_{process_log},
        levels_{std::move(levels)},
        cgroups_{open_levels()},
        victims_{victims},
        monitor_{victims, cgroups_},
        candidates_{task.dies_with_init() ? std::optional{task.as<Workload>()->init.pid} : std::nullopt} {}

  void add_to(sys::PollSet& set) const override {
    monitor_.add_to(set);
    candidates_.add_to(set);
  }
  [[nodiscard]] bool expects_kill() const override { return sys::now() < last_event_ + kTimeToKill; }
  void note_processes(const std::vector<process::Stat>& processes) override {
    candidates_.update(processes, expects_kill());
  }

 protected:
  // Call it before looking at a process that may be a victim. A read of /proc/PID/stat holds that process's
  // memory for a moment. If the victim exits just then, its parent wakes to a cgroup that is still full, and
  // the kernel kills again. Returns how many processes there are.
  size_t release_victims() const {  // NOLINT(*-use-nodiscard): the count is a by-product.
    const std::vector<pid_t> members = cgroup::members(victims_);
    for (const pid_t pid : members) process::release_memory_if_killed(pid);
    return members.size();
  }

  // Returns whether there were any.
  bool note_events() {
    std::vector<size_t> levels = monitor_.new_events();
    if (levels.empty()) return false;
    last_event_ = sys::now();
    // First what goes soonest: the victim's command line, and then its container's tmpfs and cgroup.
    const size_t members = release_victims();
    // On cgroup v2 the event comes before the kill, so there may have been nothing to release yet.
    const process::RealTimePriority priority{members <= Leftovers::kFew};
    const std::vector<process::Stat> listed = processes_.list();
    process_log_.update(listed, true);
    note_processes(listed);
    at_event_ = cgroup::read_memory(levels.front() > 0 ? cgroups_[levels.front()] : limited_outside());
    has_ended_by_event_ = listed.empty();
    for (const size_t level : levels) reread_limit(level);
    last_levels_ = std::move(levels);
    return true;
  }

  // The level that ran out, if only one did, and not long ago.
  [[nodiscard]] std::optional<size_t> last_level() const {
    return last_levels_.size() == 1 && sys::now() < last_event_ + 10s ? std::optional{last_levels_.front()}
                                                                      : std::nullopt;
  }

  record::OomKill kill_at(const Run& run, std::optional<size_t> level, const Mirror& mirror = {}) {
    record::OomKill kill{.step = task_.step, .task = task_.number, .killed_by = "kernel"};
    if (at_event_ && last_level()) {
      kill.shared_memory = at_event_->shared;
      kill.kernel_memory = at_event_->kernel;
    }
    if (!level) return kill;
    // The cgroup, and so its limit, may be gone by now.
    const bool is_scope = *level > 0 && levels_[*level].path.ends_with(".scope") && !levels_[*level].limit;
    if (mirror.written && (*level + 1 == levels_.size() || is_scope))
      levels_[*level].limit = mirror.written->memory;
    reread_limit(*level);
    kill.limit_level = limit_level(run.state, levels_, *level, mirror);
    kill.limit = level > 0 ? levels_[*level].limit
                           : left_behind(cgroup::read_ancestors(cgroups_[0].path()), "").limits.memory;
    // A pod with one container has that one's limit too, and reaches it first by its sandbox's few pages.
    // With more, they have the same limit only if they have it from the pod.
    if (level == 0 && kill.limit && kill.limit == mirror.own.memory &&
        std::ranges::count_if(run.task_ids(), std::not_fn(is_hold_id)) <= 1)
      kill.limit_level = "container";
    return kill;
  }

  Task task_;
  ProcessSet& processes_;
  ProcessLog& process_log_;
  std::vector<OomLevel> levels_;
  std::vector<Cgroup> cgroups_;
  Cgroup victims_;
  cgroup::OomMonitor monitor_;
  VictimCandidates candidates_;
  bool has_ended_by_event_ = false;

 private:
  std::vector<Cgroup> open_levels() {
    std::vector<Cgroup> cgroups;
    for (OomLevel& level : levels_)
      level.limit =
          cgroup::read_memory_limit(cgroups.emplace_back(cgroup::Path::at(level.path).only({"memory"})));
    return cgroups;
  }

  // What fills a pod's limit may be no task's, such as the files that an earlier container left in a volume.
  [[nodiscard]] Cgroup limited_outside() const {
    Cgroup tightest = processes_.counters();
    std::optional<uint64_t> least;
    for (std::string path = levels_.front().path;; path = sys::parent_of(path)) {
      const Cgroup above{cgroup::Path::at(path).only({"memory"})};
      if (const auto limit = cgroup::read_memory_limit(above); limit && *limit <= least.value_or(UINT64_MAX))
        std::tie(tightest, least) = std::tie(above, limit);
      if (path.empty()) return tightest;
    }
  }

  void reread_limit(size_t level) {
    if (const auto limit = cgroup::read_memory_limit(cgroups_[level]);
        cgroup::still_has_memory_files(cgroups_[level]))
      levels_[level].limit = limit;
  }

  std::vector<size_t> last_levels_;
  std::optional<cgroup::MemoryUse> at_event_;
  sys::Instant last_event_ = sys::Instant::min();
};

// For a task with a cgroup of its own, whose counter and the kernel's log prove each kill.
class OwnCgroupSource final : public EventSource {
 public:
  OwnCgroupSource(const Run& run, const Task& task, ProcessSet& processes, const Cgroup& origin,
                  const Progress& progress, ProcessLog& process_log)
      : EventSource{task, processes, process_log, processes.counters(),
                    oom_levels(run.state, task, origin.path().memory())},
        progress_{progress},
        recorded_{progress.oom_kills},
        has_lost_counter_{!cgroup::features().sums_oom_kills && !origin && task.is<Container>() &&
                          !task.placement().is_moved} {
    // The task's only cgroup is the runtime's, which goes as soon as it is empty.
    if (task.placement().kind == Placement::Kind::kOwnCgroup && cgroup::features().sums_oom_kills &&
        !log_.is_readable())
      monitor_.outlast(Cgroup::at(outermost_cgroup(victims_.path().memory())));
  }

  std::vector<record::OomKill> new_kills(const Run& run, bool /*is_last*/) override {
    // At once, since the count can go with the cgroup at any moment.
    uint64_t counted = monitor_.count_kills();
    if (note_events()) {
      has_unexplained_event_ = true;
      counted = monitor_.count_kills();
    }
    // A kill is logged before it is counted, so in this order none is counted without its line.
    const auto logged = log_.kills_within(processes_.counters().path().memory());
    const uint64_t count = std::max<uint64_t>(sys::minus(counted, recorded_), logged.size());
    if (count > 0 && !note_events()) release_victims();
    candidates_.note_exits(count > 0 || expects_kill());

    std::vector<record::OomKill> kills;
    for (size_t i = 0; i < count; ++i) {
      const bool is_logged = i < logged.size();
      record::OomKill& kill = kills.emplace_back(
          kill_at(run, is_logged ? level_containing(levels_, logged[i].limit_cgroup) : last_level(),
                  progress_.mirror));
      if (is_logged)
        std::tie(kill.pid, kill.name, kill.memory) =
            std::tie(logged[i].pid, logged[i].name, logged[i].memory);
      if (kill.memory) kill.memory_is_sampled = false;
      // A container's own tmpfs goes with it.
      if (has_ended_by_event_) record::raise(kill.shared_memory, progress_.last.shared);
      const auto victim = candidates_.take_victim(kill.name, VictimCandidates::Proof::kAnyEnd,
                                                  kill.name ? 0 : least_victim(kill.limit));
      if (victim && !(kill.pid && in_first_pid_namespace())) kill.pid = victim->pid;
      if (victim && !kill.name) kill.name = victim->name;
    }
    recorded_ += count;
    if (count > 0 || (monitor_.has_counter() && !expects_kill())) has_unexplained_event_ = false;
    return kills;
  }

  [[nodiscard]] OomEvidence evidence() const override {
    return {.has_counter = monitor_.has_counter() && !has_lost_counter_,
            .explains_every_event = cgroup::OomMonitor::sees_every_event() && !has_unexplained_event_};
  }

 private:
  cgroup::KernelLog log_;
  const Progress& progress_;
  uint64_t recorded_;
  bool has_lost_counter_;
  bool has_unexplained_event_ = false;
};

// For a task that has only its caller's cgroup. The counter proves a kill there, and only a member's death by
// SIGKILL makes it this task's.
class SharedCgroupSource final : public EventSource {
 public:
  SharedCgroupSource(const Task& task, ProcessSet& processes, ProcessLog& process_log, const Cgroup& shared)
      : EventSource{task, processes, process_log, shared, {{"outside", shared.path().memory()}}},
        seen_{monitor_.count_own_kills()} {}

  std::vector<record::OomKill> new_kills(const Run& run, bool /*is_last*/) override {
    note_events();
    candidates_.note_exits(expects_kill());
    std::vector<record::OomKill> kills;
    for (const uint64_t counted = monitor_.count_own_kills(); seen_ < counted; ++seen_) {
      release_victims();
      const auto victim = candidates_.take_victim(std::nullopt, VictimCandidates::Proof::kSigkill);
      if (!victim && expects_kill()) break;  // The signal follows the count.
      if (!victim) continue;
      record::OomKill& kill = kills.emplace_back(kill_at(run, 0));
      std::tie(kill.pid, kill.name) = std::tie(victim->pid, victim->name);
    }
    return kills;
  }

 private:
  uint64_t seen_;
};

// For a task that has stayed in its scheduler's cgroup. Any kill there is the job's, whoever the victim was.
class AllocationSource final : public EventSource {
 public:
  AllocationSource(const Task& task, ProcessSet& processes, ProcessLog& process_log, const Cgroup& shared)
      : EventSource{task, processes, process_log, shared, {{"outside", shared.path().memory()}}},
        seen_{monitor_.count_own_kills()} {}

  std::vector<record::OomKill> new_kills(const Run& run, bool is_last) override {
    note_events();
    const uint64_t counted = monitor_.count_own_kills();
    candidates_.note_exits(expects_kill() || seen_ < counted);
    std::vector<record::OomKill> kills;
    for (; seen_ < counted; ++seen_) {
      release_victims();
      const auto victim = candidates_.take_victim(std::nullopt, VictimCandidates::Proof::kAnyEnd,
                                                  least_victim(run.state.allocation.value().memory));
      // It may yet show, here or in another task of that cgroup. Whoever records the kill leaves a mark.
      if (!victim && expects_kill() && !is_last) break;
      const std::string mark = fmt::format("kill.{}.{}", cgroups_.front().inode().value_or(0), seen_);
      if (run.dir().has(mark)) continue;
      const sys::Fd made = run.dir().open_file(mark, O_WRONLY | O_CREAT);
      record::OomKill& kill = kills.emplace_back(kill_at(run, 0));
      if (victim) std::tie(kill.pid, kill.name) = std::tie(victim->pid, victim->name);
    }
    return kills;
  }

  [[nodiscard]] OomEvidence evidence() const override { return {.has_counter = cgroups_.front().exists()}; }

 private:
  uint64_t seen_;
};

}  // namespace

std::unique_ptr<OomSource> oom_source_for(const Run& run, const Task& task, ProcessSet& processes,
                                          const Progress& progress, ProcessLog& log) {
  const Placement& placement = task.placement();
  if (processes.counters())
    return std::make_unique<OwnCgroupSource>(
        run, task, processes, task.is<Container>() ? open_origin(placement) : open_leaf(task), progress, log);
  const auto& allocation = run.state.allocation;
  if (placement.selector && allocation &&
      sys::is_within(placement.parent_cgroup.memory(), allocation->cgroup))
    return std::make_unique<AllocationSource>(task, processes, log, Cgroup{placement.parent_cgroup});
  if (placement.selector && placement.parent_cgroup)
    return std::make_unique<SharedCgroupSource>(task, processes, log, Cgroup{placement.parent_cgroup});
  return std::make_unique<OomSource>();
}

}  // namespace jobhook::job
