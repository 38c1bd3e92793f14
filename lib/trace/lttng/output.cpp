#include "lib/trace/lttng/output.h"

#include <algorithm>

#include "lib/sys/dir.h"
#include "lib/sys/file.h"

namespace jobhook::trace::lttng {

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
