#include "lib/sys/mounts.h"

#include <algorithm>
#include <charconv>

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::sys {
namespace {

// The kernel writes a blank or a backslash as a backslash and three octal digits.
std::string without_octal_escapes(std::string_view text) {
  std::string plain;
  for (; !text.empty(); text.remove_prefix(1)) {
    char byte = text.front();
    if (byte == '\\' && text.size() > 3) {
      std::from_chars(&text[1], &text[3] + 1, byte, 8);
      text.remove_prefix(3);
    }
    plain += byte;
  }
  return plain;
}

}  // namespace

std::vector<Mount> parse_mounts(std::string_view mountinfo) {
  std::vector<Mount> mounts;
  for (const std::string_view line : split(mountinfo, "\n")) {
    const auto fields = split(line, " ");  // ID PARENT DEVICE ROOT POINT OPTIONS [shared:N] ... - TYPE ...
    if (fields.size() <= 6) continue;
    const auto dash = std::find(fields.begin() + 6, fields.end(), "-");
    mounts.push_back({without_octal_escapes(fields[3]), without_octal_escapes(fields[4]),
                      fields[6].starts_with("shared:"), std::string{fields[2]},
                      std::string{fields.end() - dash > 1 ? dash[1] : ""}});
  }
  return mounts;
}

std::vector<Mount> own_mounts() {
  return parse_mounts(read_kernel_file("/proc/self/mountinfo").value_or(""));
}

Mount mount_of(const std::vector<Mount>& mounts, std::string_view path) {
  Mount found;
  for (const Mount& mount : mounts) {
    if ((mount.point == "/" || is_within(path, mount.point)) && mount.point.size() >= found.point.size())
      found = mount;
  }
  return found;
}

}  // namespace jobhook::sys
