#include "lib/cgroup/cgroup.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

std::string_view controller_of(std::string_view file) {
  return file.starts_with("cgroup.") || file.ends_with(".pressure") ? kUnified
                                                                    : file.substr(0, file.find('.'));
}

}  // namespace

int Cgroup::directory(std::string_view controller) const {
  const auto path = path_.directory(controller);
  errno = ENOENT;
  if (!path) return -1;
  sys::Fd& fd = opened_->directories[*path];
  if (!fd) fd = sys::Fd{::open(path->c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  if (!fd) sys::fail_if_unknown(*path);
  return fd.get();
}

Cgroup& Cgroup::keep_files_open() {
  constexpr size_t kMostKept = 48;
  static const bool has_enough = sys::descriptor_share() >= kMostKept;
  opened_->keeps_files = has_enough;
  return *this;
}

std::optional<uint64_t> Cgroup::inode() const {
  struct stat status {};
  const int fd = directory("memory");
  if (fd < 0) return std::nullopt;
  if (::fstat(fd, &status) != 0) sys::fail_errno("read {}", path_.memory());
  return status.st_ino;
}

std::vector<std::string> Cgroup::children(std::string_view controller, const std::string& beneath) const {
  const int fd = directory(controller);
  struct stat status {};
  if (fd < 0 || ::fstatat(fd, beneath.c_str(), &status, 0) != 0) {
    sys::fail_if_unknown(beneath);
    return {};
  }
  // Listing a cgroup's many files is slow. Its link count says how many children it has.
  const size_t count = status.st_nlink - 2;
  if (count == 0) return {};
  std::string& only_child = opened_->only_child;
  if (count == 1 && !only_child.empty() && has(controller, beneath + "/" + only_child)) return {only_child};
  std::vector<std::string> names;
  for (const auto& entry : sys::list_directory(fd, beneath)) {
    if (entry.is_directory) names.push_back(entry.name);
  }
  if (names.size() == 1) only_child = names.front();
  return names;
}

std::vector<std::string> Cgroup::subtree(std::string_view controller) const {
  std::vector<std::string> found{"."};
  for (size_t next = 0; next < found.size(); ++next) {
    for (const std::string& name : children(controller, found[next]))
      found.push_back(found[next] + "/" + name);
  }
  return found;
}

bool Cgroup::has(std::string_view controller, const std::string& name) const {
  const int fd = directory(controller);
  if (fd >= 0 && ::faccessat(fd, name.c_str(), F_OK, 0) == 0) return true;
  sys::fail_if_unknown(name);
  return false;
}

sys::Fd Cgroup::open(const std::string& name) const {
  const int fd = directory(controller_of(name));
  return sys::Fd{fd < 0 ? -1 : ::openat(fd, name.c_str(), O_RDONLY | O_CLOEXEC)};
}

std::optional<std::string> Cgroup::read(std::string_view controller, const std::string& name) const {
  const std::string key = fmt::format("{} {}", controller, name);
  if (const auto kept = opened_->files.find(key); kept != opened_->files.end()) {
    if (auto text = sys::read_from_start(kept->second.get())) return text;
    opened_->files.erase(kept);  // On v2 a controller's files can go, and come again.
  }
  const int parent = directory(controller);
  sys::Fd file{parent < 0 ? -1 : ::openat(parent, name.c_str(), O_RDONLY | O_CLOEXEC)};
  auto text = file ? sys::read_from_start(file.get()) : std::nullopt;
  if (!text) sys::fail_if_unknown(name);
  // On v1 an open list of processes stays as it was. Children come and go without bound.
  if (text && opened_->keeps_files && !sys::contains(name, "/")) opened_->files.emplace(key, std::move(file));
  return text;
}

std::optional<std::string> Cgroup::read(const std::string& name) const {
  return read(controller_of(name), name);
}

std::optional<uint64_t> Cgroup::read_number(const std::string& name) const {
  return sys::to_number<uint64_t>(read(name).value_or(""));
}

std::optional<uint64_t> Cgroup::read_keyed(const std::string& name, std::string_view key) const {
  return sys::keyed_number(read(name).value_or(""), key);
}

int Cgroup::try_write(std::string_view controller, const std::string& name, std::string_view value) const {
  const int fd = directory(controller);
  return fd < 0 ? errno : sys::try_write_kernel_file(name, value, fd);
}

void Cgroup::write(const std::string& name, std::string_view value) const {
  const auto path = path_.directory(controller_of(name));
  if (!path) throw sys::Error{fmt::format("cannot set {}: its controller is not mounted", name), ENOENT};
  errno = try_write(controller_of(name), name, value);
  if (errno != 0) sys::fail_errno("write \"{}\" to {}/{}", value, *path, name);
}

}  // namespace jobhook::cgroup
