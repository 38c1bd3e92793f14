#include "lib/process/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "lib/sys/file.h"

namespace jobhook::process {
namespace {

// RESOLVE_CACHED, which the kernel's headers have only from 5.12 on.
constexpr uint64_t kResolveCached = 0x20;

sys::Fd open_root(const std::string& path) { return sys::Fd{::open(path.c_str(), O_PATH | O_CLOEXEC)}; }

}  // namespace

FileView::FileView(const Stat& stat)
    : root_{open_root(live_path(stat, "root"))}, directory_{sys::read_link(live_path(stat, "cwd"))} {
  // After a chroot, both links start with the path of the new root.
  if (const std::string root = sys::read_link(live_path(stat, "root"));
      root != "/" && sys::is_within(directory_, root))
    directory_.erase(0, root.size());
}

FileView::FileView(pid_t init, const std::string& root, std::string directory)
    : root_{open_root(proc_path(init, "root") + root)}, directory_{std::move(directory)} {}

sys::Fd FileView::find(std::string_view path) const {
  if (!root_ || path.find('\0') != std::string_view::npos) return {};
  const std::string whole =
      path.starts_with('/') ? std::string{path} : fmt::format("{}/{}", directory_, path);
  const open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | kResolveCached};
  return sys::Fd{static_cast<int>(::syscall(SYS_openat2, root_.get(), whole.c_str(), &how, sizeof how))};
}

std::string FileView::read(std::string_view path, size_t most) const {
  // Opening a device could do anything, so the type comes first.
  const sys::Fd found = find(path);
  struct stat status {};
  if (!found || ::fstat(found.get(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const sys::Fd file{
      ::open(fmt::format("/proc/self/fd/{}", found.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  std::string text(std::min<size_t>(status.st_size, most), '\0');
  text.resize(std::max<ssize_t>(::read(file.get(), text.data(), text.size()), 0));
  return text;
}

}  // namespace jobhook::process
