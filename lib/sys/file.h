#pragma once

#include <fcntl.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/sys/fd.h"

namespace jobhook::sys {

inline constexpr size_t kLargestFile = size_t{64} << 20;

// Reads to the end. Refuses more than `limit` bytes; `subject` names the input in messages.
std::string read_all(int fd, std::string_view subject, size_t limit = kLargestFile);
void write_all(int fd, std::string_view text, std::string_view subject);

// Nothing if there is no such file; any other failure is an error.
std::optional<std::string> read_file(const std::string& path, size_t limit = kLargestFile);

// Replaces a file in one step, keeping the mode and owner of the one that was there.
void replace_file(const std::string& path, std::string_view text);

// After a call has failed. Throws if the cause was the host's, such as a lack of descriptors or memory: that
// says nothing of the subject, and must not pass for its being gone or empty.
void fail_if_unknown(std::string_view subject);

// For files under /proc and /sys, which vanish or turn unreadable with their subject, and then give nothing.
std::optional<std::string> read_kernel_file(const std::string& path, int parent = AT_FDCWD);

// For a regular file, or one that the kernel makes in one piece or of short lines: a read that leaves room to
// spare has reached the end. It starts at the beginning. Nothing, with errno, if a read fails.
std::optional<std::string> read_from_start(int fd);
// Returns 0 or the errno.
int try_write_kernel_file(const std::string& path, std::string_view value, int parent = AT_FDCWD);

bool exists(const std::string& path);
// Whether the path may lead to a file system whose server can go away. It touches no such one.
bool can_hang(const std::string& path);
// Whether each mount on the way to the path, after the root, is a local disk's or in memory.
bool has_only_local_mounts(std::string_view path, std::string_view mountinfo);
// How many descriptors one duty may keep open, so that enough are left for the others.
size_t descriptor_share();
// Raises the soft limit on descriptors to the hard one.
void allow_all_descriptors();
std::string read_link(const std::string& path);  // Empty on failure.
// Absolute, and with no link in as much of it as exists.
std::string real_path(const std::string& path);

// As a shell finds it: a name with no slash is looked up in `search_path`. Failing a file that can be run, it
// gives one that can't.
std::optional<std::string> find_program(const std::string& name, std::string_view search_path);

struct DirectoryEntry {
  std::string name;
  bool is_directory;
};
// In no order, and empty if the directory is gone. `path` is relative to `parent`, as for openat.
std::vector<DirectoryEntry> list_directory(int parent, const std::string& path);
std::vector<DirectoryEntry> list_directory(const std::string& path);
// It reads no further than the first that matches.
bool any_name_in(int directory, const std::function<bool(std::string_view)>& matches);

// The bytes in the regular files at or beneath a path, to a depth of 16. No link is followed from there on.
struct Footprint {
  uint64_t length = 0;
  uint64_t allocated = 0;  // Without the holes.
};
Footprint footprint(int parent, const std::string& path);
Footprint footprint(const std::string& path);

// "/a/b" gives "/a", and "/a" gives "".
std::string parent_of(std::string_view path);
std::string base_name(std::string_view path);
// Whether `path` is `ancestor` or lies beneath it.
bool is_within(std::string_view path, std::string_view ancestor);

}  // namespace jobhook::sys
