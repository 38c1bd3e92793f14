#pragma once

#include "lib/cgroup/kernel_log.h"
#include "lib/cgroup/oom_monitor.h"
#include "lib/job/state/run.h"
#include "lib/job/watch/members.h"
#include "lib/job/watch/suspects.h"

namespace jobhook::job {

// Notices the kernel's OOM kills in one task, and finds out whom they took and which limit caused them.
class OomWitness {
 public:
  // `recorded` is how many are in the record already.
  OomWitness(const Run& run, const TaskState& task, uint64_t recorded);

  void add_to(sys::PollSet& set) const { monitor_.add_to(set); }
  // While a shortage has yet to show its kill, `look` must be called again soon.
  [[nodiscard]] bool is_alert() const { return sys::now() < alert_until_; }
  void watch(std::vector<process::Stat> processes) { suspects_.watch(std::move(processes), is_alert()); }
  // The runtime's cgroup, and so its limit, may be gone by the time that a kill is looked into.
  void note_leaf_limit(uint64_t memory) { levels_.back().limit = memory; }

  // The kills since the last call.
  std::vector<record::OomKill> look(const Run& run, Members& members);

  // Whether no kill can have been missed up to the last look.
  [[nodiscard]] bool has_seen_all() const { return !is_shared() && (unexplained_ == 0 || has_counter()); }
  [[nodiscard]] bool has_counter() const { return !is_shared() && monitor_.counted(counter_); }

 private:
  struct Level {
    const char* name;
    cgroup::Group group;
    std::optional<uint64_t> limit;  // As last seen.
  };
  static std::vector<Level> levels_of(const Run& run, const TaskState& task);
  static std::vector<cgroup::Group> groups_of(const std::vector<Level>& levels);
  // Whether the task has only its caller's cgroup, where strangers are killed too.
  [[nodiscard]] bool is_shared() const { return task_.placement == Placement::kNoCgroup; }
  std::vector<record::OomKill> look_among_strangers(const Run& run);
  void note_shortages(Members& members);
  [[nodiscard]] size_t level_in(const cgroup::LoggedKill& logged) const;
  void name_level(const Run& run, size_t level, record::OomKill& kill) const;

  TaskState task_;
  std::vector<Level> levels_;
  cgroup::Group victims_;
  cgroup::Group counter_;
  cgroup::OomMonitor monitor_;
  cgroup::KernelLog log_;
  Suspects suspects_;
  uint64_t recorded_;
  std::vector<size_t> short_levels_;  // Those of the latest shortage.
  sys::Instant alert_until_;
  uint64_t unexplained_ = 0;
};

}  // namespace jobhook::job
