#pragma once

#include "lib/job/watch/leader.h"
#include "lib/job/watch/leaf_keeper.h"
#include "lib/job/watch/reaper.h"

namespace jobhook::job {

// Sees one task through from its start to the end of its teardown.
class Watcher {
 public:
  Watcher(const sys::User& user, const TaskRef& ref, const sys::Post& post, bool has_gap);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  // For the watcher that is the command's parent.
  void become_reaper() { reaper_.emplace(task_.init.value().pid); }
  // Returns the command's wait status, if this is its parent.
  std::optional<int> watch();

 private:
  struct Trigger {
    std::optional<std::string> step;
    std::optional<sys::Instant> deadline;
    std::optional<process::Identity> owner;
    std::optional<process::Process> owner_process;
  };
  void refresh();
  [[nodiscard]] bool is_done() const;
  sys::Instant tick();
  sys::Instant tend_leaf();
  sys::Instant check_triggers();
  sys::Instant carry_out_stop();
  sys::Instant lead();
  void wait(sys::Instant until);
  void end_containers_first();
  void finish();

  Run run_;
  TaskState task_;
  const sys::Post& post_;
  std::optional<process::Process> init_;
  std::vector<Trigger> triggers_;
  std::optional<process::Process> asker_;
  std::optional<Observer> observer_;
  std::optional<LeafKeeper> keeper_;
  std::optional<Leader> leader_;
  std::optional<Reaper> reaper_;
  sys::Instant next_candidacy_;
  bool has_sent_term_ = false;
  bool is_finishing_ = false;
};

}  // namespace jobhook::job
