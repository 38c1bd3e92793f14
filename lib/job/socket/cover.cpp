#include "lib/job/socket/cover.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "lib/job/store/socket_files.h"
#include "lib/process/connections.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/mounts.h"

namespace jobhook::job {
namespace {

constexpr unsigned kByDescriptors = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;

bool move_mount(int from, int to, unsigned flags = 0) {
  return ::syscall(SYS_move_mount, from, "", to, "", kByDescriptors | flags) == 0;
}

bool make_private(const std::string& point) {
  return ::syscall(SYS_mount, nullptr, point.c_str(), nullptr, MS_PRIVATE, nullptr) == 0;
}

sys::Fd open_path(const std::string& path) {
  return sys::Fd{::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
}

void copy_permissions(const sys::Fd& from, const std::string& to) {
  constexpr const char* kAcl = "system.posix_acl_access";
  struct stat status {};
  if (::fstat(from.get(), &status) != 0 || ::chown(to.c_str(), status.st_uid, status.st_gid) != 0 ||
      ::chmod(to.c_str(), status.st_mode) != 0)
    sys::fail_errno("give {} its engine's permissions", to);
  std::array<char, 4096> acl{};
  const ssize_t size =
      ::getxattr(fmt::format("/proc/self/fd/{}", from.get()).c_str(), kAcl, acl.data(), acl.size());
  if (size > 0) ::setxattr(to.c_str(), kAcl, acl.data(), static_cast<size_t>(size), 0);
}

}  // namespace

std::optional<Cover> Cover::plan(const std::string& address) {
  if (move_mount(-1, -1, MOVE_MOUNT_SET_GROUP) || errno != EBADF) return std::nullopt;
  const std::vector<sys::Mount> mounts = sys::own_mounts();
  const sys::Mount holder = sys::mount_of(mounts, sys::parent_of(address));
  // Otherwise what the command mounts would not reach the host.
  if (!holder.is_shared || !sys::mount_of(mounts, "/").is_shared) return std::nullopt;
  const sys::Mount top = sys::mount_of(mounts, address);
  // A daemon that the command starts could not replace a socket that an earlier one has left.
  if (top.point == address ? !is_jobs_socket(top.root) : !process::has_listener(address)) return std::nullopt;
  Cover cover{address};
  cover.point_ = holder.point;
  cover.hosts_ = open_path(holder.point);
  cover.namespace_ = sys::Fd{::open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC)};
  return cover;
}

bool Cover::leave_host() { return ::unshare(CLONE_NEWNS) == 0; }

void Cover::put(const std::string& socket) {
  const bool is_first = socket_.empty();
  socket_ = socket;
  if (is_first) mounts_ = sys::Fd{::open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)};
  const sys::Fd holder = open_path(point_);
  const sys::Fd tree{::syscall(SYS_open_tree, AT_FDCWD, socket.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)};
  const sys::Fd target = open_path(address_);
  struct stat status {};
  if (!tree || ::fstat(target.get(), &status) != 0) sys::fail_errno("open {} and {}", socket, address_);
  if (!S_ISSOCK(status.st_mode)) sys::fail("{} is not a socket", address_);
  // A new socket does not have its permissions yet.
  if (is_first) copy_permissions(target, socket);
  // For this moment the mount shares nothing, so that the host does not get the job's socket.
  if (!make_private(point_)) sys::fail_errno("make {} private", point_);
  const bool is_mounted = move_mount(tree.get(), target.get()) && make_private(address_);
  if (!move_mount(hosts_.get(), holder.get(), MOVE_MOUNT_SET_GROUP) || !is_mounted)
    sys::fail_errno("put the job's socket at {}", address_);
}

bool Cover::is_in_place() const {
  struct stat own {};
  struct stat found {};
  return ::stat(socket_.c_str(), &own) != 0 ||
         (::stat(address_.c_str(), &found) == 0 && own.st_dev == found.st_dev && own.st_ino == found.st_ino);
}

void Cover::add_to(sys::PollSet& set) const {
  set.push_back({.fd = mounts_.get(), .events = POLLPRI});
  set.push_back({.fd = new_sockets_.get(), .events = POLLIN});
}

void Cover::restore() {
  if (is_in_place()) return;
  if (!new_sockets_) new_sockets_ = sys::Fd{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  sys::drain(new_sockets_.get());
  // Its folder may have gone with it.
  for (const std::string& folder : {sys::parent_of(address_), sys::parent_of(sys::parent_of(address_))})
    ::inotify_add_watch(new_sockets_.get(), folder.c_str(), IN_CREATE | IN_MOVED_TO);
  if (!sys::exists(address_)) return;
  put(socket_);
  new_sockets_ = {};
}

}  // namespace jobhook::job
