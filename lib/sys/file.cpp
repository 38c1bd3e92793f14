#include "lib/sys/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>

#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::sys {
namespace {

// Stops once `text` is longer than `limit`. Returns false, with errno, if a read fails.
bool read_into(std::string& text, int fd, size_t limit) {
  std::array<char, 4096> buffer;  // NOLINT(*-member-init): filled by read.
  while (text.size() <= limit) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size()));
    if (count <= 0) return count == 0;
    text.append(buffer.data(), count);
  }
  return true;
}

// Stops at the first entry that is wanted, and returns whether there was one. Unlike readdir, it can leave
// most of a large directory unread.
template <size_t kBufferSize>
bool search_directory(int parent, const std::string& path, const auto& is_wanted) {
  const Fd fd{::openat(parent, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  alignas(dirent64) std::array<char, kBufferSize> buffer;  // NOLINT(*-member-init): filled by the kernel.
  long size = -1;
  while (fd && (size = ::syscall(SYS_getdents64, fd.get(), buffer.data(), buffer.size())) > 0) {
    for (const char* at = buffer.data(); at < buffer.data() + size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(at);
      const std::string_view name = entry->d_name;
      if (name != "." && name != ".." && is_wanted(name, entry->d_type == DT_DIR)) return true;
      at += entry->d_reclen;
    }
  }
  if (size < 0) fail_if_unknown(path);
  return false;
}

void add_footprint(Footprint& sum, int parent, const std::string& name, int levels) {
  struct stat status {};
  if (::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return;
  if (S_ISREG(status.st_mode)) {
    sum.length += status.st_size;
    sum.allocated += status.st_blocks * S_BLKSIZE;
  }
  if (!S_ISDIR(status.st_mode) || levels == 0) return;
  const Fd directory{::openat(parent, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  for (const auto& entry : list_directory(directory.get(), "."))
    add_footprint(sum, directory.get(), entry.name, levels - 1);
}

bool may_leave_local_mounts(const std::string& path) {
  const auto resolves = [&](uint64_t restriction) {
    open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = restriction};
    return Fd{::syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)} || errno == ENOENT;
  };
  if (resolves(RESOLVE_NO_XDEV)) return false;
  // /var and /home often have a disk of their own, and a writer apart costs a fork for each event.
  const Fd file{::open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)};
  std::string mounts;
  return !file || !read_into(mounts, file.get(), kLargestFile) || !has_only_local_mounts(path, mounts) ||
         !resolves(RESOLVE_NO_SYMLINKS);
}

}  // namespace

std::string read_all(int fd, std::string_view subject, size_t limit) {
  std::string text;
  if (!read_into(text, fd, limit)) fail_errno("read {}", subject);
  if (text.size() > limit) refuse("{} is larger than {} MiB; check what produced it", subject, limit >> 20);
  return text;
}

void write_all(int fd, std::string_view text, std::string_view subject) {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, text.data(), text.size()));
    if (count < 0) fail_errno("write {}", subject);
    text.remove_prefix(count);
  }
}

std::optional<std::string> read_file(const std::string& path, size_t limit) {
  const Fd fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd && errno == ENOENT) return std::nullopt;
  if (!fd) fail_errno("open {}", path);
  return read_all(fd.get(), path, limit);
}

void replace_file(const std::string& path, std::string_view text) {
  const std::string draft = path + "." + random_id(8);
  const Fd fd{::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
  if (!fd) fail_errno("write {}", path);
  try {
    struct stat old {};
    // A plain user may replace another's file in their own directory, but can't give the new one away.
    if (::stat(path.c_str(), &old) == 0 &&
        ((::fchown(fd.get(), old.st_uid, old.st_gid) != 0 && errno != EPERM) ||
         ::fchmod(fd.get(), old.st_mode & ALLPERMS) != 0)) {
      fail_errno("keep the owner and mode of {}", path);
    }
    write_all(fd.get(), text, path);
    if (::rename(draft.c_str(), path.c_str()) != 0) fail_errno("replace {}", path);
  } catch (const Error&) {
    ::unlink(draft.c_str());
    throw;
  }
}

void fail_if_unknown(std::string_view subject) {
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO || errno == ENOSPC)
    fail_errno("read {}", subject);
}

std::optional<std::string> read_kernel_file(const std::string& path, int parent) {
  const Fd fd{::openat(parent, path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text;
  if (fd && read_into(text, fd.get(), kLargestFile)) return text;
  fail_if_unknown(path);
  return std::nullopt;
}

std::optional<std::string> read_from_start(int fd) {
  constexpr size_t kLongestLine = 256;
  std::array<char, 4096> buffer;  // NOLINT(*-member-init): filled by read.
  std::string text;
  for (;;) {
    const ssize_t count = TEMP_FAILURE_RETRY(::pread(fd, buffer.data(), buffer.size(), std::ssize(text)));
    if (count < 0) return std::nullopt;
    text.append(buffer.data(), count);
    if (count + kLongestLine <= buffer.size() || text.size() > kLargestFile) return text;
  }
}

int try_write_kernel_file(const std::string& path, std::string_view value, int parent) {
  const Fd fd{::openat(parent, path.c_str(), O_WRONLY | O_CLOEXEC)};
  return fd && TEMP_FAILURE_RETRY(::write(fd.get(), value.data(), value.size())) >= 0 ? 0 : errno;
}

bool exists(const std::string& path) {
  if (::access(path.c_str(), F_OK) == 0) return true;
  fail_if_unknown(path);
  return false;
}

bool can_hang(const std::string& path) {
  // A teardown asks several times in a row.
  static std::pair<std::string, Instant> local;
  if (local.first == path && now() < local.second + 1s) return false;
  if (may_leave_local_mounts(path)) return true;
  local = {path, now()};
  return false;
}

bool has_only_local_mounts(std::string_view path, std::string_view mountinfo) {
  constexpr std::array<std::string_view, 6> kLocal{"ext4", "xfs", "btrfs", "f2fs", "zfs", "tmpfs"};
  // The kernel would spell these otherwise.
  if (!path.starts_with('/') || path.find_first_of(" \t\n\\") != std::string_view::npos ||
      std::ranges::any_of(std::array{"//", "/./", "/.."},
                          [&](const char* part) { return contains(path, part); }))
    return false;
  return std::ranges::all_of(split(mountinfo, "\n"), [&](std::string_view line) {
    // ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE OPTIONS
    const auto fields = split(line);
    const auto dash = std::ranges::find(fields, "-");
    return fields.size() > 4 && fields.end() - dash > 1 &&
           (fields[4] == "/" || !is_within(path, fields[4]) || has(kLocal, dash[1]));
  });
}

void allow_all_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

size_t descriptor_share() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  constexpr rlim_t kAlwaysNeeded = 64;  // A watcher keeps some 40 open.
  return std::max<size_t>(minus(limit.rlim_cur, kAlwaysNeeded) / 8, 1);
}

std::string real_path(const std::string& path) {
  std::error_code failure;
  const std::string real =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, failure), failure);
  return failure ? path : real;
}

std::string read_link(const std::string& path) {
  std::string target(PATH_MAX, '\0');
  target.resize(std::max<ssize_t>(::readlink(path.c_str(), target.data(), target.size()), 0));
  return target;
}

std::optional<std::string> find_program(const std::string& name, std::string_view search_path) {
  if (name.find('/') != std::string::npos) return exists(name) ? std::optional{name} : std::nullopt;
  std::optional<std::string> found;
  for (size_t start = 0; start <= search_path.size() && !name.empty();) {
    const std::string_view directory = search_path.substr(start, search_path.find(':', start) - start);
    start += directory.size() + 1;
    const std::string path = fmt::format("{}/{}", directory.empty() ? "." : directory, name);
    if (struct stat status{}; ::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (::access(path.c_str(), X_OK) == 0) return path;
    if (!found) found = path;
  }
  return found;
}

std::vector<DirectoryEntry> list_directory(int parent, const std::string& path) {
  std::vector<DirectoryEntry> entries;
  // Room for a thousand, since a rename between two reads can hide an entry.
  search_directory<32768>(parent, path, [&](std::string_view name, bool is_directory) {
    entries.push_back({std::string{name}, is_directory});
    return false;
  });
  return entries;
}

bool any_name_in(int directory, const std::function<bool(std::string_view)>& matches) {
  return search_directory<1024>(directory, ".", [&](std::string_view name, bool) { return matches(name); });
}

std::vector<DirectoryEntry> list_directory(const std::string& path) { return list_directory(AT_FDCWD, path); }

Footprint footprint(int parent, const std::string& path) {
  constexpr int kDeepestCounted = 16;
  Footprint sum;
  add_footprint(sum, parent, path, kDeepestCounted + 1);
  return sum;
}

Footprint footprint(const std::string& path) { return footprint(AT_FDCWD, path); }

std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string{path.substr(0, slash == std::string_view::npos ? 0 : slash)};
}

std::string base_name(std::string_view path) { return std::string{path.substr(path.rfind('/') + 1)}; }

bool is_within(std::string_view path, std::string_view ancestor) {
  return path.starts_with(ancestor) && (path.size() == ancestor.size() || path[ancestor.size()] == '/');
}

}  // namespace jobhook::sys
