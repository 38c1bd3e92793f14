#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/cgroup/limits.h"
#include "lib/sys/user.h"

namespace jobhook::cgroup {

enum class Manager { kDirectories, kSystemd };
NLOHMANN_JSON_SERIALIZE_ENUM(Manager,
                             {{Manager::kDirectories, "directories"}, {Manager::kSystemd, "systemd"}})

// Who makes the cgroups. Paths run from the top of the hierarchy.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  // Makes a cgroup, and any missing parents, or gives an existing one these limits.
  // On v1 the hierarchies that `cgroup` lacks are left to the runtime.
  virtual void make(const Cgroup& cgroup, const Limits& limits) = 0;
  virtual void set_weight(const Cgroup& cgroup, uint64_t weight) = 0;
  // Puts processes in a cgroup, or in a new leaf beneath it.
  virtual void attach(const Cgroup& cgroup, const std::vector<pid_t>& pids) = 0;
  // Removes a cgroup and all beneath it, in every hierarchy. Returns whether it is gone.
  // `beneath` has some of those, the deepest first.
  virtual bool remove(const std::string& path, const std::vector<std::string>& beneath) = 0;
  // Removes a cgroup and then its parent, each only if nothing is beneath it.
  virtual void prune(const std::string& path) = 0;
};

std::unique_ptr<Driver> make_directory_driver();
std::unique_ptr<Driver> make_systemd_driver(const sys::User& user);

}  // namespace jobhook::cgroup
