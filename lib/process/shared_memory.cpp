#include "lib/process/shared_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <utility>

#include "lib/process/descriptors.h"
#include "lib/process/namespace.h"
#include "lib/sys/file.h"
#include "lib/sys/mounts.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

using Kind = SharedObject::Kind;

constexpr const char* kSegmentTable = "/proc/sysvipc/shm";

dev_t parse_device(std::string_view text, int base) {
  const auto number = [&](std::string_view part) {
    return static_cast<unsigned>(std::strtoul(std::string{part}.c_str(), nullptr, base));
  };
  return makedev(number(text), number(text.substr(text.find(':') + 1)));
}

std::vector<std::pair<dev_t, std::string>> tmpfs_mounts(const std::string& mountinfo) {
  std::vector<std::pair<dev_t, std::string>> mounts;
  for (sys::Mount& mount : sys::parse_mounts(sys::read_kernel_file(mountinfo).value_or(""))) {
    if (mount.type == "tmpfs") mounts.emplace_back(parse_device(mount.device, 10), std::move(mount.point));
  }
  return mounts;
}

// The table stays that of the IPC namespace in which it was opened. So a child that shares this process's
// descriptors goes there, and opens it in place of ours.
sys::Fd open_segment_table(const std::string& user_namespace, const std::string& ipc_namespace) {
  sys::Fd table{::open(kSegmentTable, O_RDONLY | O_CLOEXEC)};
  const sys::Fd user{::open(user_namespace.c_str(), O_RDONLY | O_CLOEXEC)};
  const sys::Fd ipc{::open(ipc_namespace.c_str(), O_RDONLY | O_CLOEXEC)};
  const auto child =
      table && ipc ? static_cast<pid_t>(::syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0)) : -1;
  if (child == 0) {
    const bool is_inside =
        ::setns(ipc.get(), 0) == 0 || (::setns(user.get(), 0) == 0 && ::setns(ipc.get(), 0) == 0);
    const bool is_open = is_inside && ::dup3(sys::Fd{::open(kSegmentTable, O_RDONLY | O_CLOEXEC)}.get(),
                                             table.get(), O_CLOEXEC) >= 0;
    ::_exit(is_open ? 0 : 1);
  }
  int status = 1;
  if (child > 0) ::waitpid(child, &status, 0);
  return status == 0 ? std::move(table) : sys::Fd{};
}

}  // namespace

uint64_t mapped_from(std::string_view smaps, const std::set<SharedObject>& objects) {
  uint64_t bytes = 0;
  uint64_t last = 0;
  bool is_wanted = false;
  for (const std::string_view line : sys::split(smaps, "\n")) {
    // A mapping's first line, "START-END MODE OFFSET DEVICE INODE NAME", is the only one without a "Key:".
    if (line.substr(0, line.find(' ')).ends_with(':')) {
      if (!is_wanted) continue;
      if (const auto size = sys::keyed_number(line, "Pss:")) bytes += last = *size * 1024;
      // What has been written in a private mapping is no longer the object's.
      bytes -= std::min(last, sys::keyed_number(line, "Anonymous:").value_or(0) * 1024);
      continue;
    }
    const auto fields = sys::split(line);
    is_wanted = fields.size() > 5;
    last = 0;
    if (!is_wanted) continue;
    const dev_t device = parse_device(fields[3], 16);
    const uint64_t id = sys::to_number<uint64_t>(fields[4]).value_or(0);
    const auto is_segment = [&](const SharedObject& object) {
      return object.kind == Kind::kSegment && object.id == id;
    };
    is_wanted = fields[5].starts_with("/SYSV") ? std::ranges::any_of(objects, is_segment)
                                               : objects.contains({Kind::kFileSystem, device}) ||
                                                     objects.contains({Kind::kFile, device, id});
  }
  return bytes;
}

void SharedMemoryFinder::find_mounts(pid_t init) {
  const auto mounts = tmpfs_mounts(proc_path(init, "mountinfo"));
  // Afterwards, so that one that both have just gained is known to be the host's.
  for (const auto& [device, path] : tmpfs_mounts("/proc/self/mountinfo")) {
    if (container_->own_folder.empty() || !sys::contains(path, container_->own_folder))
      host_devices_.insert(device);
  }
  for (const auto& [device, path] : mounts) {
    const sys::Fd fd{host_devices_.contains(device)
                         ? -1
                         : ::open(proc_path(init, "root" + path).c_str(), O_PATH | O_CLOEXEC)};
    struct stat status {};
    struct statfs room {};
    if (fd && ::fstat(fd.get(), &status) == 0 && status.st_dev == device && ::fstatfs(fd.get(), &room) == 0)
      found_.push_back({{Kind::kFileSystem, device}, (room.f_blocks - room.f_bfree) * room.f_bsize});
  }
}

void SharedMemoryFinder::find_open_files(const Stat& member) {
  for (const auto& [path, target] : descriptors_of(member)) {
    // The standard streams are the caller's.
    if (sys::to_number<int>(sys::base_name(path)) <= STDERR_FILENO && !container_) continue;
    // Any other could be on a server that hangs.
    const bool may_be_memory =
        target.starts_with("/memfd:") || target.starts_with("/dev/shm/") || target.starts_with("/tmp/");
    struct stat status {};
    struct statfs type {};
    if (may_be_memory && target.ends_with(" (deleted)") && ::statfs(path.c_str(), &type) == 0 &&
        type.f_type == TMPFS_MAGIC && ::stat(path.c_str(), &status) == 0)
      found_.push_back({{Kind::kFile, status.st_dev, status.st_ino},
                        static_cast<uint64_t>(status.st_blocks) * S_BLKSIZE,
                        member.pid});
  }
}

void SharedMemoryFinder::find_segments(const Stat& member) {
  const auto space = namespace_inode(live_path(member, "ns/ipc"));
  if (!space) return;
  const bool is_hosts = space == namespace_inode("/proc/self/ns/ipc");
  if (!is_hosts && !segment_table_)
    segment_table_ = open_segment_table(live_path(member, "ns/user"), live_path(member, "ns/ipc"));
  if (!is_hosts && ::lseek(segment_table_.get(), 0, SEEK_SET) != 0) return;
  const std::string table = is_hosts ? sys::read_kernel_file(kSegmentTable).value_or("")
                                     : sys::read_all(segment_table_.get(), kSegmentTable);
  const bool are_all_its_own = !is_hosts && container_ && container_->has_ipc_namespace;
  for (const std::string_view line : sys::split(table, "\n")) {
    // key shmid perms size cpid lpid nattch uid gid cuid cgid atime dtime ctime rss swap
    const auto fields = sys::split(line);
    const auto number = [&](size_t field) { return sys::to_number<uint64_t>(fields.at(field)).value_or(0); };
    const auto creator = static_cast<pid_t>(number(4));
    if (number(14) > 0 && (are_all_its_own || (creators_.contains(creator) && number(13) >= began_)))
      found_.push_back({{Kind::kSegment, *space, number(1)}, number(14), creator});
  }
}

const std::vector<SharedUse>& SharedMemoryFinder::scan(const std::vector<Stat>& members, bool must_be_fresh) {
  constexpr uint64_t kLeastChange = uint64_t{1} << 20;
  creators_.clear();
  for (const Stat& member : members) creators_.insert(member.pid);
  for (const SharedUse& use : found_) {
    if (use.object.kind == Kind::kSegment) creators_.insert(use.holder);
  }
  struct sysinfo host {};
  ::sysinfo(&host);
  const uint64_t total = host.sharedram * host.mem_unit;
  const bool has_changed =
      host_total_ && std::max(total, *host_total_) - std::min(total, *host_total_) >= kLeastChange;
  if (!must_be_fresh && host_total_ && !has_changed) return found_;
  // Looking into another IPC namespace takes a fork, which a task that has only just begun is spared.
  may_have_segments_ |= has_changed || !container_ || container_->has_jobs_segments ||
                        static_cast<uint64_t>(::time(nullptr)) > began_ + 3;
  found_.clear();
  if (container_ && creators_.contains(container_->init)) find_mounts(container_->init);
  for (const Stat& member : members) find_open_files(member);
  if (const auto first = std::ranges::find(members, false, &Stat::is_dead);
      first != members.end() && may_have_segments_)
    find_segments(*first);
  host_total_ = total;
  return found_;
}

}  // namespace jobhook::process
