#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

// The directory that a job's containers share as their /dev/shm.
namespace jobhook::shm {

// Makes the directory, as a tmpfs of this size. Returns false if this user can't mount: it is then a plain
// directory with no size of its own.
bool make_dir(const std::string& path, uint64_t size);

// Gives the directory a hugetlbfs of its own, so that its huge pages go with it. Returns whether it has one,
// which takes real root and a host with huge pages.
bool offer_huge_pages(const std::string& path);

// Under SELinux, lets containers use the directory and what is in it. They have this label, each with
// categories of its own, so those are left out.
void label_dir(const std::string& path, const std::string& containers_label);

// Whether something is mounted there, as this mount namespace sees it.
bool is_mounted(const std::string& path);

// Leaves the mount point, whose removal also detaches a mount that only another namespace sees.
void unmount(const std::string& path);

struct DirUse {
  uint64_t bytes = 0;
  dev_t device = 0;
  std::optional<uint64_t> huge_bytes;
};
std::optional<DirUse> measure_dir(const std::string& path, bool is_own_tmpfs);

// For a child. Enters the user and mount namespaces in which an engine has mounted a job's files.
void enter_view_of(pid_t pid);

// Puts the directory over /dev/shm of a container that has not yet changed to its root, `rootfs`.
void attach_dir(const std::string& path, pid_t init, const std::string& rootfs);
// The same from a hook that runs in the container's own namespaces.
void attach_dir_here(const std::string& path, const std::string& rootfs);

}  // namespace jobhook::shm
