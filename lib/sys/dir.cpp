#include "lib/sys/dir.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "lib/sys/error.h"
#include "lib/sys/file.h"

namespace jobhook::sys {
namespace {

// Not O_RDONLY: a shared parent may allow search but not listing.
constexpr int kDirectoryFlags = O_PATH | O_DIRECTORY | O_CLOEXEC;

// Whoever can write in a job's /dev/shm decides how deep it nests, and each level costs a descriptor.
constexpr int kDeepestTree = 512;

// Goes on past what it can't remove. Returns 0 or an errno.
int remove_beneath(int parent, const std::string& name, int levels) {
  if (::unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) return 0;
  if (errno != EISDIR || levels == 0) return errno;
  const Fd directory{::openat(parent, name.c_str(), kDirectoryFlags | O_NOFOLLOW)};
  // A workload can shut its own user out.
  if (::faccessat(directory.get(), ".", R_OK | W_OK | X_OK, 0) != 0)
    ::chmod(fmt::format("/proc/self/fd/{}", directory.get()).c_str(), S_IRWXU);
  int error = 0;
  for (const auto& entry : list_directory(directory.get(), "."))
    error = std::max(error, remove_beneath(directory.get(), entry.name, levels - 1));
  if (::unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT) return 0;
  return error != 0 ? error : errno;
}

}  // namespace

std::optional<Dir> Dir::open(const std::string& path) {
  Fd fd{::open(path.c_str(), kDirectoryFlags)};
  if (!fd && errno == ENOENT) return std::nullopt;
  if (!fd) fail_errno("open {}", path);
  return Dir{std::move(fd), path};
}

Dir Dir::make(const std::string& path) {
  if (auto existing = open(path)) return std::move(*existing);
  if (const std::string parent = parent_of(path); !parent.empty()) make(parent);
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) fail_errno("create {}", path);
  auto made = open(path);
  if (!made) fail("cannot create {}: it is a link to nothing", path);
  return std::move(*made);
}

std::optional<Dir> Dir::child(const std::string& name) const {
  Fd fd{::openat(fd_.get(), name.c_str(), kDirectoryFlags | O_NOFOLLOW)};
  if (!fd && errno == ENOENT) return std::nullopt;
  if (!fd && errno == ENOTDIR) fail("{} is a link or a file, not a directory; remove it", path(name));
  if (fd && is_private_) return Dir{std::move(fd), path(name), true};  // Nobody else can have put it there.
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) fail_errno("open {}", path(name));
  if (status.st_uid != ::geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail("{} belongs to another user, or others can write to it; remove it or make it private", path(name));
  }
  return Dir{std::move(fd), path(name), (status.st_mode & (S_IRWXG | S_IRWXO)) == 0};
}

Dir Dir::make_child(const std::string& name) const {
  // Another process may remove the directory, while it is empty, between the two steps.
  for (int attempt = 0; attempt < 8; ++attempt) {
    if (auto existing = child(name)) return std::move(*existing);
    if (::mkdirat(fd_.get(), name.c_str(), 0700) != 0 && errno != EEXIST) break;
  }
  fail_errno("create {}", path(name));
}

Dir Dir::make_new_child(const std::string& name) const {
  if (::mkdirat(fd_.get(), name.c_str(), 0700) != 0) fail_errno("create {}", path(name));
  Fd fd{::openat(fd_.get(), name.c_str(), kDirectoryFlags | O_NOFOLLOW)};
  if (!fd) fail_errno("open {}", path(name));
  return {std::move(fd), path(name), is_private_};
}

Fd Dir::open_file(const std::string& name, int flags) const {
  Fd fd{::openat(fd_.get(), name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600)};
  const bool absent = (errno == ENOENT || errno == ENXIO) && (flags & O_CREAT) == 0;
  if (!fd && !absent) fail_errno("open {}", path(name));
  return fd;
}

std::optional<std::string> Dir::read(const std::string& name) const {
  const Fd fd = open_file(name, O_RDONLY);
  if (!fd) return std::nullopt;
  auto text = read_from_start(fd.get());
  if (!text) fail_errno("read {}", path(name));
  return text;
}

void Dir::write(const std::string& name, std::string_view text) const {
  const std::string draft = "." + name;
  try {
    write_all(open_file(draft, O_WRONLY | O_CREAT | O_TRUNC).get(), text, path(name));
    if (::renameat(fd_.get(), draft.c_str(), fd_.get(), name.c_str()) != 0)
      fail_errno("replace {}", path(name));
  } catch (const Error&) {
    ::unlinkat(fd_.get(), draft.c_str(), 0);
    throw;
  }
}

void Dir::write_padded(const std::string& name, std::string text) const {
  constexpr size_t kPage = 4096;
  constexpr size_t kRoomToGrow = 256;
  try {
    write(name, text.size() % kPage + kRoomToGrow > kPage || text.size() % kPage == 0
                    ? text + std::string(kRoomToGrow, ' ')
                    : text);
  } catch (const Error& error) {
    const Fd fd = error.code() == ENOSPC || error.code() == EDQUOT ? open_file(name, O_WRONLY) : Fd{};
    struct stat status {};
    if (!fd || ::fstat(fd.get(), &status) != 0 || std::ssize(text) > status.st_blocks * S_BLKSIZE) throw;
    text.resize(std::max<size_t>(text.size(), status.st_size), ' ');
    write_all(fd.get(), text, path(name));
  }
}

void Dir::remove(const std::string& name) const {
  if (::unlinkat(fd_.get(), name.c_str(), 0) != 0 && errno != ENOENT) fail_errno("remove {}", path(name));
}

void Dir::remove_tree(const std::string& name) const {
  errno = remove_beneath(fd_.get(), name, kDeepestTree);
  if (errno == EACCES || errno == EPERM)
    fail("cannot remove {}, which holds another uid's files; use `podman unshare rm -r`", path(name));
  if (errno != 0) fail_errno("remove {}", path(name));
}

bool Dir::remove_if_empty(const std::string& name) const {
  return ::unlinkat(fd_.get(), name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT;
}

bool Dir::has(const std::string& name) const {
  struct stat status {};
  if (::fstatat(fd_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return true;
  fail_if_unknown(name);
  return false;
}

std::vector<std::string> Dir::names() const {
  std::vector<std::string> names;
  for (auto& entry : list_directory(fd_.get(), ".")) {
    if (!entry.name.starts_with('.')) names.push_back(std::move(entry.name));  // Drafts start with a dot.
  }
  return names;
}

}  // namespace jobhook::sys
