#include "lib/process/descriptors.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>

#include "lib/sys/file.h"

namespace jobhook::process {

std::vector<Descriptor> descriptors_of(const Stat& stat) {
  const std::string folder = live_path(stat, "fd/");
  std::vector<Descriptor> found;
  for (const auto& entry : sys::list_directory(folder))
    found.push_back({folder + entry.name, sys::read_link(folder + entry.name)});
  return found;
}

Descriptor input_of(const Stat& stat) {
  const std::string link = live_path(stat, "fd/0");
  return {link, sys::read_link(link)};
}

bool is_ended_pipe(const Descriptor& descriptor) {
  if (!descriptor.target.starts_with("pipe:")) return false;
  const sys::Fd pipe{::open(descriptor.link.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  pollfd state{.fd = pipe.get()};
  return ::poll(&state, 1, 0) == 1 && (state.revents & POLLHUP) != 0;
}

std::optional<sys::WallTime> last_write_to(const Descriptor& descriptor) {
  struct stat link {};
  struct statx file {};
  // The link's own mode is that of the descriptor.
  if (!descriptor.target.starts_with('/') || ::lstat(descriptor.link.c_str(), &link) != 0 ||
      (link.st_mode & S_IWUSR) == 0 ||
      ::statx(AT_FDCWD, descriptor.link.c_str(), AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &file) != 0 ||
      !S_ISREG(file.stx_mode) || file.stx_nlink == 0)
    return std::nullopt;
  return sys::WallTime{file.stx_mtime.tv_sec * 1s + file.stx_mtime.tv_nsec * 1ns};
}

bool serves_files(const Stat& stat) {
  return std::ranges::count(descriptors_of(stat), "/dev/fuse", &Descriptor::target) > 0;
}

}  // namespace jobhook::process
