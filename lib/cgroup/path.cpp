#include "lib/cgroup/path.h"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <utility>

#include "lib/cgroup/version.h"
#include "lib/sys/file.h"
#include "lib/sys/mounts.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

constexpr const char* kMountRoot = "/sys/fs/cgroup";

bool is_mounted(const std::string& path, long type) {
  struct statfs status {};
  if (::statfs(path.c_str(), &status) == 0) return status.f_type == type;
  sys::fail_if_unknown(path);
  return false;
}

std::string mount_point(const std::string& hierarchy) {
  return is_v2() ? kMountRoot : fmt::format("{}/{}", kMountRoot, hierarchy);
}

bool is_usable(const std::string& hierarchy) {
  if (!is_v1()) return is_v2() && hierarchy == kUnified;
  return is_mounted(mount_point(hierarchy), hierarchy == kUnified ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC);
}

bool has_controller(const std::string& hierarchy, std::string_view controller) {
  return hierarchy == controller || (hierarchy == kUnified && is_v2()) ||
         (sys::contains(hierarchy, ",") && sys::has(sys::split(hierarchy, ","), controller));
}

Path beneath(const Path& roots, Path path) {
  for (const auto& [hierarchy, root] : roots.paths) {
    const auto found = path.paths.find(hierarchy);
    if (found == path.paths.end()) continue;
    if (sys::is_within(found->second, root)) {
      found->second.erase(0, root.size());
    } else {
      path.paths.erase(found);
    }
  }
  return path;
}

struct View {
  Path own;
  Path roots;  // Empty if the mounts show whole hierarchies.
};

// A container with no cgroup namespace is told its path from the machine's top, but has only its own cgroup
// mounted. That cgroup then counts as the top, as it would in a namespace.
const View& view() {
  static const View found = [] {
    Path own = parse_membership(sys::read_kernel_file("/proc/self/cgroup").value_or(""));
    std::erase_if(own.paths, [](const auto& entry) { return !is_usable(entry.first); });
    if (own.memory().empty() || sys::exists(own.directory().value())) return View{own};
    const Path roots = parse_mount_roots(sys::read_kernel_file("/proc/self/mountinfo").value_or(""), own);
    return View{beneath(roots, own), roots};
  }();
  return found;
}

}  // namespace

Version host_version() {
  static const Version version = [] {
    if (is_mounted(kMountRoot, CGROUP2_SUPER_MAGIC)) return Version::kV2;
    return is_mounted(std::string{kMountRoot} + "/memory", CGROUP_SUPER_MAGIC) ? Version::kV1
                                                                               : Version::kNone;
  }();
  return version;
}

const Features& features() {
  static const Features found = [] {
    if (!is_v2()) return is_v1() ? Features{.name = "v1", .moves_by_controller = true} : Features{};
    return Features{.name = "v2",
                    .sums_oom_kills = true,
                    .can_delegate = true,
                    .has_systemd = sys::exists("/run/systemd/system")};
  }();
  return found;
}

Path parse_membership(std::string_view text) {
  Path found;
  for (const std::string_view line : sys::split(text, "\n")) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    std::string_view hierarchy = line.substr(first + 1, second - first - 1);
    const std::string_view path = line.substr(second + 1);
    // A path that climbs is outside this cgroup namespace.
    if (!path.starts_with('/') || sys::is_within(path, "/..")) continue;
    if (hierarchy.starts_with("name=")) hierarchy.remove_prefix(5);
    found.paths.emplace(hierarchy.empty() ? kUnified : hierarchy, path == "/" ? "" : path);
  }
  return found;
}

Path parse_mount_roots(std::string_view mountinfo, const Path& hierarchies) {
  Path roots;
  for (const sys::Mount& mount : sys::parse_mounts(mountinfo)) {
    for (const auto& [hierarchy, path] : hierarchies.paths) {
      if (mount.point == mount_point(hierarchy)) roots.paths[hierarchy] = mount.root == "/" ? "" : mount.root;
    }
  }
  return roots;
}

bool has_partial_mounts() { return bool{view().roots}; }

const Path& Path::own() { return view().own; }

Path Path::of_process(pid_t pid) {
  Path found = parse_membership(sys::read_kernel_file(fmt::format("/proc/{}/cgroup", pid)).value_or(""));
  std::erase_if(found.paths, [](const auto& entry) { return !own().paths.contains(entry.first); });
  return beneath(view().roots, std::move(found));
}

Path Path::at(const std::string& path) {
  Path result = own();
  for (auto& entry : result.paths) entry.second = path;
  return result;
}

Path Path::child(const std::string& name) const {
  Path result = *this;
  for (auto& entry : result.paths) entry.second += "/" + name;
  return result;
}

Path Path::parent() const {
  Path result = *this;
  for (auto& entry : result.paths) entry.second = sys::parent_of(entry.second);
  return result;
}

Path Path::only(const std::vector<std::string_view>& controllers) const {
  Path result = *this;
  std::erase_if(result.paths, [&](const auto& entry) {
    return std::ranges::none_of(controllers,
                                [&](auto controller) { return has_controller(entry.first, controller); });
  });
  return result;
}

std::optional<std::string> Path::in(std::string_view controller) const {
  for (const auto& [hierarchy, path] : paths) {
    if (has_controller(hierarchy, controller)) return path;
  }
  return std::nullopt;
}

std::optional<std::string> Path::directory(std::string_view controller) const {
  for (const auto& [hierarchy, path] : paths) {
    if (has_controller(hierarchy, controller)) return mount_point(hierarchy) + path;
  }
  return std::nullopt;
}

std::vector<std::string> Path::directories() const {
  std::vector<std::string> result;
  result.reserve(paths.size());
  for (const auto& [hierarchy, path] : paths) result.push_back(mount_point(hierarchy) + path);
  return result;
}

}  // namespace jobhook::cgroup
