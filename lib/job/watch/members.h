#pragma once

#include "lib/job/state/run.h"

namespace jobhook::job {

// The cgroup whose counters are the task's. Empty if there is none.
cgroup::Group metered_group(const TaskState& task);

// The processes that are proved to be one task's: by its cgroup, by its marks, or by either.
class Members {
 public:
  Members(const Run& run, const TaskState& task);

  // With marks, zombies are included.
  std::vector<process::Stat> list();
  // Whether the list is still to be had: the runtime removes its own cgroup, and kills what is in it.
  [[nodiscard]] bool can_be_listed() const { return tracker_ || group_.exists(); }

  // Nothing if the process has gone, or is no longer a member.
  std::optional<process::Process> open(const process::Stat& stat);
  void signal(int number);

  struct Census {
    // Beyond this many, killing them matters more than what they have used.
    static constexpr uint64_t kFew = 64;
    uint64_t count = 0;
    std::vector<record::NamedProcess> named;
  };
  // Those that live on and are not already being killed. Where the kernel allows, none can fork afterwards.
  Census take_census();
  // Kills until a pass proves that nothing is left. Returns those that are left at the deadline.
  std::vector<record::Unkillable> kill_all(sys::Instant deadline);

 private:
  [[nodiscard]] bool is_spared(const process::Stat& stat) const;
  std::vector<process::Stat> list_group();
  bool evict_spared();
  Census count_marked();
  Census count_in_group();
  void kill_each_in_group(const std::vector<pid_t>& pids);
  bool kill_group_once();
  bool kill_marked_once(sys::Instant deadline);

  sys::User user_;
  cgroup::Group group_;
  cgroup::Group origin_;
  cgroup::Group pausable_;  // Where the engine freezes the container, if that is not within `group_`.
  std::optional<process::Tracker> tracker_;
  bool is_on_host_;
  pid_t reaper_;
  bool holds_spared_ = false;
  bool has_tried_unfrozen_ = false;
};

}  // namespace jobhook::job
