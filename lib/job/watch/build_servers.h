#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "lib/job/store/run.h"
#include "lib/process/stat.h"

namespace jobhook::job {

// Notices a client that hands its work to a build server outside the job, such as an sccache or a Gradle
// daemon that was started before it.
class BuildServerFinder {
 public:
  // Takes the command's descendants, and records an escape for each such server.
  void check(const Run& run, const std::string& task_id, const std::vector<process::Stat>& descendants);

 private:
  std::set<std::string_view> settled_;  // The tools whose server has been found, inside the job or outside.
  sys::Instant next_check_;
};

}  // namespace jobhook::job
