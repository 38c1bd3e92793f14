#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/cgroup/cgroup.h"
#include "lib/job/model/thrashing.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

struct ThrashingNotice : ThrashingDetector::Thrashing {
  std::optional<std::string> step;  // Whose limit it is, unless it is the job's.
  uint64_t limit = 0;
};
using OnThrashing = std::function<void(const ThrashingNotice&)>;

// Has `jobhook run` say, once, that its command is short of room, though nothing has been killed.
class ThrashingAlarm {
 public:
  // A nested command leaves the job's limit to the one around it.
  ThrashingAlarm(const Run& run, const std::string& step, bool is_nested, OnThrashing tell);

  void check();

 private:
  struct Level {
    std::optional<std::string> step;
    cgroup::Cgroup cgroup;
    ThrashingDetector detector;
  };
  std::vector<Level> levels_;
  OnThrashing tell_;
  sys::Instant next_check_ = sys::now() + 500ms;
};

}  // namespace jobhook::job
