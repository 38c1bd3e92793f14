#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lib/cgroup/cgroup.h"
#include "lib/process/stat.h"
#include "lib/record/event.h"
#include "lib/sys/clock.h"

namespace jobhook::job {

// Finds what a command leaves in the host's /dev/shm, where it takes memory until somebody deletes it. Others
// make files there too, so one counts only if the command's processes were seen to use it, or if its size is
// what the command's cgroup is still charged with.
class ShmFiles {
 public:
  explicit ShmFiles(sys::Instant started) : since_{sys::wall_time() - (sys::now() - started) - 20ms} {}

  // It lists the processes only if there are new files.
  void note_users(const std::function<std::vector<process::Stat>()>& members);
  // Once no process is left. Largest first.
  std::vector<record::LeftFile> left(const cgroup::Cgroup& counters);

 private:
  struct Entry {
    int searches_left = 3;
    bool is_used = false;
  };
  void find_new();

  sys::WallTime since_;
  sys::WallTime listed_at_{since_};
  std::map<std::string, Entry> entries_;
};

}  // namespace jobhook::job
