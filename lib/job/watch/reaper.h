#pragma once

#include <sys/wait.h>

#include <optional>

#include "lib/job/usage/meter.h"

namespace jobhook::job {

// The watcher of a host command is the parent of the command and of every orphan beneath it.
class Reaper {
 public:
  // The caller is a subreaper, with SIGCHLD blocked.
  explicit Reaper(pid_t command);

  [[nodiscard]] int fd() const { return signals_.get(); }
  // Adds each child that has exited to the meter. Returns whether more are waiting.
  bool reap(Meter& meter);
  // The command's, once it has been reaped.
  [[nodiscard]] std::optional<int> status() const { return status_; }
  [[nodiscard]] static bool has_children();

 private:
  bool reap_one(idtype_t type, pid_t which, Meter& meter);

  pid_t command_;
  sys::Fd signals_;
  std::optional<int> status_;
};

}  // namespace jobhook::job
