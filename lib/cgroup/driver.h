#pragma once

#include <memory>

#include "lib/cgroup/limits.h"
#include "lib/sys/user.h"

namespace jobhook::cgroup {

enum class Manager { kDirectories, kSystemd };
NLOHMANN_JSON_SERIALIZE_ENUM(Manager,
                             {{Manager::kDirectories, "directories"}, {Manager::kSystemd, "systemd"}})

// Who makes the groups. Paths run from the top of the hierarchy.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  // Makes a group, and any missing parents, or gives an existing one these limits.
  // On v1 the hierarchies that `group` lacks are left to the runtime.
  virtual void make(const Group& group, const Limits& limits) = 0;
  // Puts processes in a group, or in a new leaf beneath it. Returns where they are.
  virtual Group attach(const Group& group, const std::vector<pid_t>& pids) = 0;
  // Removes a group and all beneath it, in every hierarchy. Returns whether it is gone.
  virtual bool remove(const std::string& path) = 0;
  // Only if nothing is beneath it.
  virtual void remove_if_unused(const std::string& path) = 0;
};

std::unique_ptr<Driver> make_directory_driver();
std::unique_ptr<Driver> make_systemd_driver(const sys::User& user);

}  // namespace jobhook::cgroup
