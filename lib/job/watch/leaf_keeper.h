#pragma once

#include "lib/job/state/levels.h"
#include "lib/job/state/run.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

// Looks after the runtime's cgroup of a container not beneath its task, which the engine goes on using.
class LeafKeeper {
 public:
  LeafKeeper(const Run& run, const TaskState& task);

  void add_to(sys::PollSet& set) const { set.push_back({.fd = changes_.get(), .events = POLLIN}); }
  void refresh(const Run& run) { cap_ = cap_of(run, task_).limits; }
  // Returns when it must be called again, at the latest.
  sys::Instant tend();
  // The memory limit that it last left on a cgroup that it caps.
  [[nodiscard]] std::optional<uint64_t> memory_limit() const {
    return written_ ? written_->memory : std::nullopt;
  }

 private:
  void bring_in();
  void tighten();

  TaskState task_;
  cgroup::Group leaf_;
  cgroup::Limits cap_;
  cgroup::Limits engines_;
  cgroup::Limits wanted_;
  std::optional<cgroup::Limits> written_;  // `wanted_` as the kernel rounded it.
  sys::Fd changes_;
  sys::Instant next_look_;
};

}  // namespace jobhook::job
