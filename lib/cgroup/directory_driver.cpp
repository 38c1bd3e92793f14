#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/cgroup/driver.h"
#include "lib/cgroup/members.h"
#include "lib/cgroup/version.h"
#include "lib/cgroup/weight.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

// A v2 cgroup has a controller's files only if each of its ancestors hands that controller down.
void hand_down(const std::string& directory, std::string_view controller) {
  const auto lists = [&](const char* file) {
    const std::string text = sys::read_kernel_file(directory + file).value_or("");
    return sys::has(sys::split(text), controller);
  };
  if (lists("/cgroup.subtree_control")) return;
  if (!lists("/cgroup.controllers")) {
    if (directory != Path::at("").directory()) hand_down(sys::parent_of(directory), controller);
    if (!lists("/cgroup.controllers")) {
      throw sys::Error{
          sys::Problem{sys::Problem::Kind::kNotDelegated,
                       fmt::format("the {} controller is not delegated to {}", controller, directory),
                       "enable it in the parent's cgroup.subtree_control"}};
    }
  }
  const int error =
      sys::try_write_kernel_file(directory + "/cgroup.subtree_control", fmt::format("+{}", controller));
  if (error == EBUSY)
    sys::fail("{} has processes, so it can't have limited cgroups too; set cgroup_parent to an empty one",
              directory);
  if (error != 0) {
    throw sys::Error{sys::Problem{sys::Problem::Kind::kNotDelegated,
                                  fmt::format("the {} controller is not delegated beneath {} ({})",
                                              controller, directory, std::strerror(error)),
                                  "have it enabled in cgroup.subtree_control there"}};
  }
}

void make_directories(const std::string& directory) {
  if (::mkdir(directory.c_str(), 0755) == 0 || errno == EEXIST) return;
  if (errno == ENOENT) {
    make_directories(sys::parent_of(directory));
    if (::mkdir(directory.c_str(), 0755) == 0 || errno == EEXIST) return;
  }
  if (errno == EROFS)
    sys::fail("cannot create {}: the cgroup tree is read-only; mount it writable", directory);
  if (errno == EACCES) {
    sys::fail(
        "cannot create {}: it is not delegated to this user; use cgroup v2 with a systemd user session, or "
        "set cgroup_parent to a delegated cgroup",
        directory);
  }
  sys::fail_errno("create {}", directory);
}

bool remove_directories(const std::string& top) {
  const auto removed = [](const std::string& directory) {
    return ::rmdir(directory.c_str()) == 0 || errno == ENOENT;
  };
  if (removed(top)) return true;
  if (errno != EBUSY) return !sys::exists(top);
  for (const auto& entry : sys::list_directory(top)) {
    if (entry.is_directory) remove_directories(top + "/" + entry.name);
  }
  return removed(top);
}

class DirectoryDriver final : public Driver {
 public:
  void make(const Cgroup& cgroup, const Limits& limits) override {
    for (const std::string& directory : cgroup.path().directories()) make_directories(directory);
    if (is_v2()) {
      for (const auto controller : controllers_of(limits))
        hand_down(*cgroup.path().parent().directory(), controller);
    }
    write_limits(cgroup, limits);
  }

  void set_weight(const Cgroup& cgroup, uint64_t weight) override { write_weight(cgroup, weight); }

  void attach(const Cgroup& cgroup, const std::vector<pid_t>& pids) override {
    make(cgroup, {});
    for (const pid_t pid : pids) move_into(cgroup, pid);
  }

  bool remove(const std::string& path, const std::vector<std::string>& beneath) override {
    const auto remove_in = [&](const std::string& top) {
      if (::rmdir(top.c_str()) == 0 || errno == ENOENT) return true;
      // Listing a cgroup's many files is slow, so those that are known go first.
      for (const std::string& known : beneath) {
        if (sys::is_within(known, path)) ::rmdir((top + known.substr(path.size())).c_str());
      }
      return remove_directories(top);
    };
    // A cgroup stays busy for a moment after its last process has died.
    const auto directories = Path::at(path).directories();
    return sys::wait_until(sys::now() + 3s, [&] {
      return std::ranges::count_if(directories, remove_in) == std::ssize(directories);
    });
  }

  void prune(const std::string& path) override {
    const auto prune_in = [](const std::string& directory) {
      const std::string parent = sys::parent_of(directory);
      if (::rmdir(parent.c_str()) == 0 || errno == ENOENT) return true;
      if (::rmdir(directory.c_str()) != 0 && errno != ENOENT) return false;
      ::rmdir(parent.c_str());
      return true;
    };
    // jobhook makes only the memory hierarchy's cgroups; in the others, a runtime may be about to.
    const Path level = Path::at(path);
    const std::string own = level.directory().value_or("");
    if (own.empty() || !prune_in(own)) return;
    for (const std::string& directory : level.directories()) {
      if (directory != own) prune_in(directory);
    }
  }
};

}  // namespace

std::unique_ptr<Driver> make_directory_driver() { return std::make_unique<DirectoryDriver>(); }

}  // namespace jobhook::cgroup
