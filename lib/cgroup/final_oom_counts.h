#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lib/cgroup/cgroup.h"
#include "lib/sys/fd.h"

namespace jobhook::cgroup {

// What memory.events says of a cgroup and all beneath it.
struct OomCounts {
  uint64_t events = 0;
  uint64_t kills = 0;
  uint64_t group_kills = 0;

  static OomCounts parse(std::string_view events);
  // How many processes the kills took.
  [[nodiscard]] uint64_t victims() const;

  bool operator==(const OomCounts&) const = default;
  OomCounts operator-(const OomCounts& part) const;
};

// The OOM counts of a v2 cgroup that systemd may remove before they are read.
// A parent keeps the counts of all the children that it ever had. What its living children don't account for
// is that of the removed ones, and if only this one has been removed since the last read, the rise is its
// own.
class FinalOomCounts {
 public:
  explicit FinalOomCounts(Cgroup cgroup);

  // Call `follow` when this is readable. The sooner, the less often two removals can't be told apart.
  [[nodiscard]] int fd() const { return removals_.get(); }
  void follow();

  // Empty if the cgroup is gone and another's counts may be mixed with its own.
  std::optional<OomCounts> read();

 private:
  // Returns whether there were any.
  bool drain_sibling_removals();
  [[nodiscard]] std::optional<OomCounts> count_removed_children() const;
  void take_baseline();

  Cgroup cgroup_;
  Cgroup parent_;
  sys::Fd removals_;
  bool saw_own_removal_ = false;
  std::optional<OomCounts> baseline_;
  std::optional<OomCounts> final_;
};

}  // namespace jobhook::cgroup
