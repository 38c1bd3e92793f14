#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "lib/process/namespace.h"
#include "lib/process/process.h"

namespace jobhook::process {

// What proves a process to be a task's. Any one of them is enough, and so is being a member's child.
struct Selector {
  std::vector<Identity> roots;
  std::optional<Identity> reaper;  // Its children are members, but it is not.
  std::optional<NamespaceId> pid_namespace;
  std::optional<NamespaceId> mount_namespace;
  // Of the container's own /dev. Before Linux 6.11 nothing else tells its mount namespace from a later one.
  std::optional<uint64_t> dev_id;
  std::optional<gid_t> gid;        // As the host numbers it.
  std::vector<Identity> released;  // No longer members, whatever else says so.

  bool operator==(const Selector&) const = default;
};
JOBHOOK_JSON(Selector, roots, reaper, pid_namespace, mount_namespace, dev_id, gid, released)

// Finds the processes that a selector matches, where no cgroup lists them.
// After its first scan it examines only the pids handed out since, so its cost does not grow with the host.
class Tracker {
 public:
  using Visitor = std::function<void(const Stat&)>;

  // With `born_after`, no member is older than that pid, and even the first scan is short.
  explicit Tracker(Selector selector, std::optional<pid_t> born_after = {});

  // Adds a process that an earlier tracker found.
  void remember(pid_t pid, uint64_t start_time);

  // The members, zombies included.
  std::vector<Stat> scan();

  // Their pids, and perhaps some that have passed to others. Only processes that are new are read.
  std::vector<pid_t> pids();

  // Visits every member, and goes on with each new pid until the kernel has handed out no more, so that a
  // process can't hide by forking and exiting. Returns whether it got that far before the deadline.
  bool chase(const Visitor& visit, sys::Instant deadline);

  [[nodiscard]] bool includes(const Stat& stat);

 private:
  struct Namespace {
    const char* link;
    NamespaceId id;
    std::optional<PinnedNamespace> pin;
  };
  bool is_in(Namespace& space, const Stat& stat, bool is_known_member);
  [[nodiscard]] bool is_released(const Stat& stat) const;
  bool descends_from_member(const Stat& stat);
  std::optional<Stat> examine(pid_t pid);
  void examine_each(const std::vector<pid_t>& pids, const Visitor& visit,
                    const std::function<bool(pid_t)>& is_done);
  std::vector<pid_t> take_new_pids();
  std::vector<pid_t> take_undecided_pids();

  std::vector<Namespace> namespaces_;
  std::optional<Identity> reaper_;
  std::vector<Identity> released_;
  std::optional<uint64_t> dev_id_;
  std::optional<gid_t> gid_;
  std::map<pid_t, uint64_t> members_;  // With their start times.
  std::optional<pid_t> examined_to_;
  // What `exec` adds is born outside and then enters, so a new pid is examined again for a while.
  std::map<pid_t, sys::Instant> recheck_until_;
};

}  // namespace jobhook::process
