#pragma once

#include <optional>
#include <string>
#include <vector>
#include "lib/job/store/run.h"
#include "lib/process/process.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

// What stops a task unasked: the deadline of its job or step, or the exit of an owner.
class Triggers {
 public:
  struct Fired {
    std::optional<std::string> step;  // With none, the job's.
    record::StopReason reason;
  };

  // A hold has no step.
  Triggers(const RunState& run, const StepState* step);

  void add_to(sys::PollSet& set) const;
  // The job's clock can start after its hold.
  void refresh(const RunState& run);
  // Each fires once.
  std::vector<Fired> take_due();
  [[nodiscard]] sys::Instant next() const;

 private:
  struct Trigger {
    std::optional<std::string> step;
    LevelState level;
    std::optional<process::Pidfd> owner;
  };

  void add(std::optional<std::string> step, LevelState level);

  std::vector<Trigger> triggers_;
};

}  // namespace jobhook::job
