#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/sys/fd.h"

namespace jobhook::cgroup {

struct LoggedKill {
  std::optional<std::string> limit_cgroup;  // Empty when the whole machine ran out.
  std::string victim_cgroup;
  std::string name;
  pid_t pid = 0;                   // As the machine's first pid namespace numbers it.
  std::optional<uint64_t> memory;  // The victim's, without mapped files.
};

// One record of /dev/kmsg, if it is the kernel's summary of an OOM kill.
std::optional<LoggedKill> parse_logged_kill(std::string_view record);

// The victim's memory, if this is the record that follows the summary of this pid's kill.
std::optional<uint64_t> parse_victims_memory(std::string_view record, pid_t pid);

// A line of over 1,024 bytes comes as several records, each but the first flagged as a continuation.
class KillParser {
 public:
  // Returns the kill whose summary this record completes, if any.
  std::optional<LoggedKill> add(std::string_view record);

 private:
  std::string line_;
};

// The kernel's log from now on, where this user may read it. It leaves out kills that come fast.
class KernelLog {
 public:
  KernelLog();
  // For a process that is about to give up root: its next KernelLog begins now. Returns the descriptor.
  static int open_ahead();

  // The kills logged since the last call whose victim was in or beneath the cgroup `path`.
  // Their paths are made relative to this cgroup namespace.
  std::vector<LoggedKill> kills_within(const std::string& path);

 private:
  sys::Fd fd_;
  KillParser parser_;
};

}  // namespace jobhook::cgroup
