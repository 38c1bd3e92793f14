#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/sys/json.h"

namespace jobhook::cgroup {

enum class Version { kNone, kV1, kV2 };

// What is mounted at /sys/fs/cgroup. A hybrid host, whose v2 hierarchy has no controllers, is v1.
Version host_version();

// The v2 hierarchy's key, beside v1's such as "memory" and "cpu,cpuacct".
inline constexpr std::string_view kUnified = "unified";

// One cgroup in some hierarchies. It may not exist.
struct Group {
  // From the top of each hierarchy, which is itself "".
  std::map<std::string, std::string> paths;

  // Empty if the process is gone.
  static Group of_process(pid_t pid);
  static const Group& own();
  // The same path in every mounted hierarchy.
  static Group at(const std::string& path);

  explicit operator bool() const { return !paths.empty(); }
  [[nodiscard]] Group child(const std::string& name) const;
  // Those that exist in the memory hierarchy.
  [[nodiscard]] std::vector<Group> children() const;
  [[nodiscard]] Group parent() const;
  // Only the hierarchies that hold these controllers.
  [[nodiscard]] Group only(std::initializer_list<std::string_view> controllers) const;

  [[nodiscard]] std::optional<std::string> path(std::string_view controller = "memory") const;
  [[nodiscard]] std::optional<std::string> directory(std::string_view controller = "memory") const;
  [[nodiscard]] std::vector<std::string> directories() const;
  [[nodiscard]] bool exists() const { return inode().has_value(); }
  // Tells it from a later cgroup with the same path.
  [[nodiscard]] std::optional<uint64_t> inode() const;

  // A file's controller is the start of its name.
  [[nodiscard]] std::string file(std::string_view name) const;
  [[nodiscard]] std::optional<std::string> read(std::string_view name) const;
  [[nodiscard]] std::optional<uint64_t> read_number(std::string_view name) const;
  void write(std::string_view name, std::string_view value) const;
};
JOBHOOK_JSON(Group, paths)

// The text of /proc/PID/cgroup. Lines that make no sense are left out.
Group parse_membership(std::string_view text);

// `directory` and all beneath it, parents first.
std::vector<std::string> subtree(const std::string& directory);

}  // namespace jobhook::cgroup
