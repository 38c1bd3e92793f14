#include "lib/trace/lttng/output.h"

#include <sys/stat.h>

#include <algorithm>

#include "lib/sys/dir.h"
#include "lib/sys/file.h"

namespace jobhook::trace::lttng {

uint64_t bytes_in(const std::string& directory) {
  uint64_t total = 0;
  for (const sys::DirectoryEntry& entry : sys::list_directory(directory)) {
    const std::string path = directory + "/" + entry.name;
    struct stat status {};
    if (entry.is_directory) {
      total += bytes_in(path);
    } else if (::lstat(path.c_str(), &status) == 0) {
      total += status.st_size;
    }
  }
  return total;
}

void keep_readable(const std::string& directory) {
  const sys::Dir top = sys::Dir::make(directory);
  if (std::ranges::any_of(sys::list_directory(directory), &sys::DirectoryEntry::is_directory)) {
    top.remove("metadata");
  } else if (!top.has("metadata")) {
    top.write("metadata",
              "/* CTF 1.8 */\n"
              "trace { major = 1; minor = 8; byte_order = le; };\n"
              "event { name = \"none\"; };\n");
  }
}

}  // namespace jobhook::trace::lttng
