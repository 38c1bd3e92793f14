#pragma once

#include "lib/job/watch/meter.h"
#include "lib/job/watch/oom_witness.h"

namespace jobhook::job {

// Follows one task, or the extern step, from where the last observer left off until no process is left.
class Observer {
 public:
  // `has_gap`: the task has run for a time with nobody watching.
  Observer(Run& run, TaskState task, bool has_gap);
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  void add_to(sys::PollSet& set) const;
  // Notes OOM kills, and takes a sample if one is due. Returns when it must be called again, at the latest.
  sys::Instant tick();
  void note_leaf_limit(std::optional<uint64_t> memory);
  // Leaves all that it knows for the next observer.
  void hand_over();

  [[nodiscard]] Members& members() { return members_; }
  [[nodiscard]] Meter& meter() { return meter_; }

  // Lists what is left as leftovers, unless jobhook is stopping the task, kills it, and records the end.
  // `add_exit` is called once init is dead.
  void conclude(const std::optional<record::StopReason>& stopped_by,
                const std::function<void(record::TaskEnd&)>& add_exit);

 private:
  void note_oom_kills();
  void sample(bool is_last);
  std::vector<Json> take_lines();
  [[nodiscard]] bool saw_all_oom_kills(const record::TaskEnd& end) const;

  Run& run_;
  TaskState task_;
  bool has_gap_;
  Progress progress_;
  Members members_;
  Meter meter_;
  std::optional<OomWitness> witness_;
  sys::Instant next_sample_;
  sys::Instant last_save_;
  sys::Instant next_save_;
};

}  // namespace jobhook::job
