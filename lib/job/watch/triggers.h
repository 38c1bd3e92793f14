#pragma once

#include <optional>
#include <string>
#include <vector>
#include "lib/job/store/run.h"
#include "lib/process/process.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

// What stops a task unasked: the deadline of its job or step, the exit of an owner, or that of the last
// task on which it depends.
class Triggers {
 public:
  struct Fired {
    std::optional<std::string> step;  // With none, the job's.
    record::StopReason reason;
  };

  Triggers(const RunState& run, const StepState& step, const Task& task);

  void add_to(sys::PollSet& set) const;
  // The job's clock can start after its hold.
  void refresh(const RunState& run);
  // Each fires once.
  std::vector<Fired> take_due(const Run& run);
  [[nodiscard]] sys::Instant next() const;

 private:
  struct Trigger {
    std::optional<std::string> step;
    LevelState level;
    std::optional<process::Pidfd> owner;
  };

  void add(std::optional<std::string> step, LevelState level);
  bool has_lost_keeper(const Run& run);

  std::vector<Trigger> triggers_;
  bool is_dependent_;
  std::optional<process::Pidfd> keeper_;  // With none, it must ask now and then.
  std::optional<sys::Instant> unkept_since_;
};

}  // namespace jobhook::job
