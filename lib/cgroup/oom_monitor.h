#pragma once

#include "lib/cgroup/group.h"
#include "lib/sys/fd.h"
#include "lib/sys/poll.h"

namespace jobhook::cgroup {

// Counts the OOM kills in one subtree, and how often each of a chain of limits ran out.
class OomMonitor {
 public:
  // `levels` runs from the outermost cgroup inwards. The first also stands for all above it.
  OomMonitor(const Group& victims, const std::vector<Group>& levels);

  void add_to(sys::PollSet& set) const;

  // For each level, how often its own limit has run out since the last call.
  std::vector<uint64_t> new_shortages();

  // All kills so far. The kernel announces a shortage before it counts the kill, so ask again after one.
  uint64_t count_kills();
  // Whether the last count included `group`'s. A counter goes with its cgroup, on v1 even beneath `victims`.
  [[nodiscard]] bool counted(const Group& group) const;

 private:
  struct Level {
    sys::Fd events;
    uint64_t seen = 0;
    uint64_t reported = 0;
  };
  void watch_v1(const Group& group);
  void watch_v2(const std::string& directory, size_t level);

  std::string victims_;
  std::vector<Level> levels_;
  // On v2, the files that feed each level's count.
  std::vector<std::pair<sys::Fd, size_t>> event_files_;
  sys::Fd kill_file_;
  std::map<std::string, uint64_t> kills_;
  std::vector<std::string> last_counted_;
};

}  // namespace jobhook::cgroup
