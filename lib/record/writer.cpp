#include "lib/record/writer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <vector>

#include "lib/sys/dir.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::record {
namespace {

// A writer that was killed, or ran out of room, can leave half a line, which must not spoil the next.
bool ends_mid_line(const sys::Fd& file, off_t size) {
  char last = '\n';
  return size > 0 && ::pread(file.get(), &last, 1, size - 1) == 1 && last != '\n';
}

sys::Fd open_to_append(const Location& location) {
  for (int tries_left = 3;; --tries_left) {
    try {
      return location.make_folder().open_file(location.file, O_RDWR | O_APPEND | O_CREAT);
    } catch (const sys::Error& error) {
      if (error.code() != ENOENT || tries_left == 0) throw;  // `gc` removes a folder that is empty.
    }
  }
}

}  // namespace

Location Location::of_new_run(const std::string& records, const JobStart& start, sys::WallTime time) {
  std::string stamp = sys::format_time(time);
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':' || c == '.'; });
  return {.records = records,
          .uid = start.uid,
          .folder = sys::label(start.job),
          .file = fmt::format("{}-{}@{}.jsonl", stamp, start.run, sys::label(start.host))};
}

std::string Location::path() const {
  return fmt::format("{}/{}/{}/{}", records, user_folder(uid), folder, file);
}

sys::Dir Location::make_folder() const {
  return sys::Dir::make(records).make_child(user_folder(uid)).make_child(folder);
}

void append(const Location& location, const std::vector<Json>& lines, sys::Fd& file) {
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || status.st_nlink == 0) {
    file = open_to_append(location);
    ::fstat(file.get(), &status);
  }
  // A file grows a page at a time, so another's write in progress looks the same for a moment.
  const bool is_whole = sys::wait_until(sys::now() + 250ms, [&] {
    const bool ends_well = !ends_mid_line(file, status.st_size);
    if (!ends_well) ::fstat(file.get(), &status);
    return ends_well;
  });
  std::string text = is_whole ? "" : "\n";
  for (const Json& line : lines) text += sys::to_text(line) + "\n";
  sys::write_all(file.get(), text, location.path());
}

bool ends_with(const Location& location, const std::vector<Json>& lines) {
  const std::string last = sys::to_text(lines.back()) + "\n";
  const sys::Fd file = open_to_append(location);
  return ::lseek(file.get(), -std::ssize(last), SEEK_END) >= 0 &&
         sys::read_all(file.get(), location.path()) == last;
}

}  // namespace jobhook::record
