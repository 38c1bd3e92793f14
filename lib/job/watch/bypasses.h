#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/job/store/run.h"
#include "lib/process/stat.h"

namespace jobhook::job {

// Notices a client that has a daemon start work without going through the job: one that is connected to an
// engine's own socket, or one that asks systemd for a service. It never looks at the work itself, which could
// be a neighbour's.
class BypassFinder {
 public:
  explicit BypassFinder(std::vector<std::string> engines) : engines_{std::move(engines)} {}

  [[nodiscard]] bool has_engines() const;
  // Takes the command's descendants, and whether anything has just been started on this host.
  void check(const Run& run, const std::string& task_id, const std::vector<process::Stat>& descendants,
             bool has_work_begun);

 private:
  std::vector<std::string> engines_;
  std::map<pid_t, sys::Instant> first_seen_;
};

}  // namespace jobhook::job
