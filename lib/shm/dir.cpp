#include "lib/shm/dir.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

// Before glibc 2.36, <sys/mount.h> lacks the new mount API, and compiles only if it comes before this.
#include <linux/mount.h>

#include "lib/segment/directory.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::shm {
namespace {

constexpr mode_t kSharedMode = 01777;
constexpr unsigned kRecursive = 0x8000;  // AT_RECURSIVE, which glibc 2.28 lacks.

std::string huge_folder(const std::string& dir) { return dir + "/" JOBHOOK_HUGETLB_FOLDER; }

sys::Fd clone_mount(const std::string& path) {
  return sys::Fd{
      ::syscall(SYS_open_tree, AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | kRecursive)};
}

// The image decides what /dev/shm is, and a link there must not lead out of its root.
sys::Fd open_in_root(const sys::Fd& root, const char* path) {
  open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  return sys::Fd{::syscall(SYS_openat2, root.get(), path, &how, sizeof how)};
}

void mount_over_dev_shm(const sys::Fd& dir, const std::string& rootfs) {
  if (!dir) sys::fail_errno("open the job's shared memory");
  const sys::Fd root{::open(rootfs.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  if (!root) sys::fail_errno("open {}", rootfs);
  ::mkdirat(open_in_root(root, "/dev").get(), "shm", kSharedMode);
  const sys::Fd target = open_in_root(root, "/dev/shm");
  if (!target) sys::fail_errno("open the container's /dev/shm");
  // With --ipc=host the target is a peer of the host's /dev/shm, which must not receive this mount.
  if (::fchdir(target.get()) == 0) ::mount(nullptr, ".", nullptr, MS_SLAVE, nullptr);
  if (::syscall(SYS_move_mount, dir.get(), "", target.get(), "",
                MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) != 0) {
    sys::fail_errno("mount over the container's /dev/shm");
  }
}

void enter(pid_t init, const char* space) {
  const sys::Fd fd{::open(fmt::format("/proc/{}/ns/{}", init, space).c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd || ::setns(fd.get(), 0) != 0) sys::fail_errno("enter the container's {} namespace", space);
}

}  // namespace

bool make_dir(const std::string& path, uint64_t size) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) sys::fail_errno("create {}", path);
  if (is_mounted(path)) return true;
  const std::string options = fmt::format("size={},mode={:o}", size, kSharedMode);
  if (::mount("jobhook", path.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, options.c_str()) == 0) return true;
  if (errno != EPERM && errno != EACCES) sys::fail_errno("mount a tmpfs on {}", path);
  if (::chmod(path.c_str(), kSharedMode) != 0) sys::fail_errno("share {}", path);
  return false;
}

void label_dir(const std::string& path, const std::string& containers_label) {
  const auto fields = sys::split(containers_label, ":");  // USER:ROLE:TYPE:LEVEL:CATEGORIES
  if (fields.size() < 3) return;
  const std::string label =
      fmt::format("{}:{}:{}{}", fields[0], fields[1], fields[2], fields.size() > 3 ? ":s0" : "");
  const auto set = [&](const std::string& file) {
    ::lsetxattr(file.c_str(), "security.selinux", label.data(), label.size(), 0);
  };
  // What is made later takes the directory's.
  set(path);
  for (const sys::DirectoryEntry& entry : sys::list_directory(path)) set(path + "/" + entry.name);
}

bool offer_huge_pages(const std::string& path) {
  const auto pool = [](const char* name) {
    return sys::to_number<uint64_t>(sys::read_kernel_file(std::string{"/proc/sys/vm/"} + name).value_or(""));
  };
  const std::string folder = huge_folder(path);
  if (is_mounted(folder)) return true;
  if ((pool("nr_hugepages").value_or(0) == 0 && pool("nr_overcommit_hugepages").value_or(0) == 0) ||
      ::mkdir(folder.c_str(), 0700) != 0)
    return false;
  if (::mount("jobhook", folder.c_str(), "hugetlbfs", MS_NOSUID | MS_NODEV,
              fmt::format("mode={:o}", kSharedMode).c_str()) == 0)
    return true;
  ::rmdir(folder.c_str());
  return false;
}

bool is_mounted(const std::string& path) {
  struct stat inner {};
  struct stat outer {};
  return ::lstat(path.c_str(), &inner) == 0 && ::stat(sys::parent_of(path).c_str(), &outer) == 0 &&
         inner.st_dev != outer.st_dev;
}

void unmount(const std::string& path) {
  if (is_mounted(path) && ::umount2(path.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) != 0)
    sys::fail_errno("unmount {}", path);
}

std::optional<DirUse> measure_dir(const std::string& path, bool is_own_tmpfs) {
  struct stat status {};
  struct statfs room {};
  if (is_own_tmpfs && !is_mounted(path)) return std::nullopt;  // It is in another mount namespace.
  if (::stat(path.c_str(), &status) != 0 || ::statfs(path.c_str(), &room) != 0) return std::nullopt;
  const uint64_t bytes =
      is_own_tmpfs ? (room.f_blocks - room.f_bfree) * room.f_bsize : sys::footprint(path).allocated;
  const std::string huge = huge_folder(path);
  return DirUse{bytes, status.st_dev,
                is_mounted(huge) ? std::optional{sys::footprint(huge).allocated} : std::nullopt};
}

void enter_view_of(pid_t pid) {
  enter(pid, "user");
  enter(pid, "mnt");
}

void attach_dir(const std::string& path, pid_t init, const std::string& rootfs) {
  sys::run_in_child("give the container the job's /dev/shm", 30s, [&] {
    sys::Fd dir = clone_mount(path);
    // A plain user may mount only from inside the container's user namespace, where the host's tree is
    // still in view.
    if (!dir) enter(init, "user");
    enter(init, "mnt");
    if (!dir) dir = clone_mount(path);
    mount_over_dev_shm(dir, rootfs);
  });
}

void attach_dir_here(const std::string& path, const std::string& rootfs) {
  mount_over_dev_shm(clone_mount(path), rootfs);
}

}  // namespace jobhook::shm
