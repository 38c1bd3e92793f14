#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace jobhook::sys {

struct Mount {
  std::string root;  // Within its file system.
  std::string point;
  bool is_shared = false;
  std::string device;  // MAJOR:MINOR
  std::string type;
};

// From the text of /proc/PID/mountinfo, in which a mount comes after any that it hides.
std::vector<Mount> parse_mounts(std::string_view mountinfo);
std::vector<Mount> own_mounts();

// The one that the path leads into. It must have no link in it.
Mount mount_of(const std::vector<Mount>& mounts, std::string_view path);

}  // namespace jobhook::sys
