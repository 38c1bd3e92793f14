#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/sys/json.h"

namespace jobhook::cgroup {

// What this host's cgroups can do.
struct Features {
  const char* name = "none";
  // A process can move for one controller and keep its place, and so its device filter, for the others.
  bool moves_by_controller = false;
  bool sums_oom_kills = false;  // A cgroup's count includes those beneath it, even once they are gone.
  bool can_delegate = false;    // A plain user's runtime can make cgroups in a tree that is lent to them.
  bool has_systemd = false;     // systemd runs the hierarchy.
};
const Features& features();

// The v2 hierarchy's key, beside v1's such as "memory" and "cpu,cpuacct".
inline constexpr std::string_view kUnified = "unified";

// Names one cgroup in some hierarchies. It is a value that can be stored; `Cgroup` opens it.
struct Path {
  // From the top of each hierarchy, which is itself "".
  std::map<std::string, std::string> paths;

  // Empty if the process is gone.
  static Path of_process(pid_t pid);
  static const Path& own();
  // The same path in every mounted hierarchy.
  static Path at(const std::string& path);

  explicit operator bool() const { return !paths.empty(); }
  bool operator==(const Path&) const = default;
  [[nodiscard]] Path child(const std::string& name) const;
  [[nodiscard]] Path parent() const;
  // Only the hierarchies that have these controllers.
  [[nodiscard]] Path only(const std::vector<std::string_view>& controllers) const;

  [[nodiscard]] std::optional<std::string> in(std::string_view controller) const;
  // Empty at the top, and where there is no memory hierarchy.
  [[nodiscard]] std::string memory() const { return in("memory").value_or(""); }
  [[nodiscard]] std::optional<std::string> directory(std::string_view controller = "memory") const;
  [[nodiscard]] std::vector<std::string> directories() const;
};
JOBHOOK_JSON(Path, paths)

// The text of /proc/PID/cgroup. Lines that make no sense are left out.
Path parse_membership(std::string_view text);
// From the text of /proc/PID/mountinfo: which cgroup is mounted for each of these hierarchies.
Path parse_mount_roots(std::string_view mountinfo, const Path& hierarchies);
// Whether the top of a path is a cgroup below the kernel's own, because only that is mounted.
bool has_partial_mounts();

}  // namespace jobhook::cgroup
