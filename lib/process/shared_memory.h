#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/process/stat.h"
#include "lib/sys/fd.h"

namespace jobhook::process {

// Memory that stays in use while no process maps it, and so shows in no process's figures.
struct SharedObject {
  enum class Kind { kFileSystem, kFile, kSegment };

  Kind kind = Kind::kFileSystem;
  uint64_t space = 0;  // The device, or a System V segment's IPC namespace.
  uint64_t id = 0;     // The inode, or the segment's id.

  auto operator<=>(const SharedObject&) const = default;
};

struct SharedUse {
  SharedObject object;
  uint64_t bytes = 0;
  pid_t holder = 0;  // A process whose death may free it.
};

// The proportional bytes that the text of /proc/PID/smaps shows for these objects.
uint64_t mapped_from(std::string_view smaps, const std::set<SharedObject>& objects);

// Finds the shared memory of one task that has no cgroup to be charged for it: the memfds and unlinked files
// that it has open, the System V segments that it made, and a container's own tmpfs mounts.
class SharedMemoryFinder {
 public:
  struct Container {
    pid_t init = 0;
    // A tmpfs beneath a folder of this name is the container's, even if the host has it mounted too.
    std::string own_folder;
    bool has_ipc_namespace = false;
    bool has_jobs_segments = false;  // They may be there before it starts.
  };

  // `began` is when the task did, in seconds since the epoch. An older segment is that of an earlier process
  // with the same pid.
  SharedMemoryFinder(std::optional<Container> container, uint64_t began)
      : container_{std::move(container)}, began_{began} {}

  // Unless it must be fresh, the last answer stands while the whole host's shared memory stays the same.
  const std::vector<SharedUse>& scan(const std::vector<Stat>& members, bool must_be_fresh);

 private:
  void find_mounts(pid_t init);
  void find_open_files(const Stat& member);
  void find_segments(const Stat& member);

  std::optional<Container> container_;
  uint64_t began_;
  std::vector<SharedUse> found_;
  std::optional<uint64_t> host_total_;
  std::set<dev_t> host_devices_;
  std::set<pid_t> creators_;  // The members, and those that were and have made a segment.
  bool may_have_segments_ = false;
  sys::Fd segment_table_;
};

}  // namespace jobhook::process
