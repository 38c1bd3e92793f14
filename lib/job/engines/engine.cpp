#include "lib/job/engines/engine.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/mount.h>
#include <sys/syscall.h>

#include <utility>

#include "lib/job/store/socket_files.h"
#include "lib/sys/file.h"
#include "lib/sys/mounts.h"
#include "lib/sys/socket.h"

namespace jobhook::job {

Engine::Engine(std::string path, std::optional<sys::Account> account)
    : path_{std::move(path)}, account_{std::move(account)}, address_{path_} {
  if (!sys::current_user().is_root() || is_jobs_socket(path_)) return;
  const std::vector<sys::Mount> mounts = sys::own_mounts();
  if (const sys::Mount top = sys::mount_of(mounts, path_); top.point == path_ && !is_jobs_socket(top.root))
    return;
  const std::string point = sys::mount_of(mounts, sys::parent_of(path_)).point;
  beneath_ = sys::Fd{::syscall(SYS_open_tree, AT_FDCWD, point.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)};
  if (beneath_) address_ = fmt::format("/proc/self/fd/{}/{}", beneath_.get(), path_.substr(point.size()));
}

sys::Fd Engine::connect() const {
  if (account_) sys::take_groups_of(*account_);
  const sys::ActingAs user{account_};
  return sys::connect_to(address_);
}

std::string Engine::get(const std::string& target) const {
  const http::Response response = call("GET", target).wait(sys::now() + 120s);
  return response.is_success() ? response.body : "";
}

}  // namespace jobhook::job
