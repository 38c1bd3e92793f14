#include <fmt/format.h>

#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lib/cgroup/driver.h"
#include "lib/cgroup/members.h"
#include "lib/cgroup/slices.h"
#include "lib/cgroup/systemd.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

Systemd::Properties properties_of(const Limits& limits) {
  Systemd::Properties properties{{"MemoryAccounting", true}};
  for_each_limit([&](const auto& limit) {
    const auto& value = limits.*limit.member;
    if (!value || limit.controller.empty()) return;
    const double scale = limit.unit == Unit::kCpus ? 1e6 : 1;
    properties.emplace_back(limit.systemd_property,
                            static_cast<uint64_t>(std::llroundl(static_cast<long double>(*value) * scale)));
  });
  if (limits.memory && !limits.swap) properties.emplace_back("MemorySwapMax", UINT64_MAX);
  return properties;
}

// Each cgroup is a slice. Its limits go through systemd, which would undo direct writes.
class SystemdDriver final : public Driver {
 public:
  explicit SystemdDriver(const sys::User& user) : root_{Cgroup::at(manager_root(user))}, systemd_{user} {}

  void make(const Cgroup& cgroup, const Limits& limits) override {
    require_controllers(limits);
    const std::string unit = sys::base_name(cgroup.path().memory());
    const Systemd::Properties properties = properties_of(limits);
    if (!systemd_.start(unit, properties)) systemd_.set_properties(unit, properties);
    systemd_.settle();
  }

  void set_weight(const Cgroup& cgroup, uint64_t weight) override {
    systemd_.set_properties(sys::base_name(cgroup.path().memory()), {{"CPUWeight", weight}});
  }

  void attach(const Cgroup& cgroup, const std::vector<pid_t>& pids) override {
    systemd_.start_scope("jobhook", sys::base_name(cgroup.path().memory()), pids);
  }

  bool remove(const std::string& path, const std::vector<std::string>& /*beneath*/) override {
    // Stopping a slice signals whatever is still in it, which was either spared or can't be killed.
    const Cgroup cgroup = Cgroup::at(path);
    if (!members(cgroup).empty()) return false;
    systemd_.stop(sys::base_name(path));
    systemd_.settle();
    return !cgroup.exists() || make_directory_driver()->remove(path, {});
  }

  void prune(const std::string& path) override {
    for (const std::string& level : {path, sys::parent_of(path)}) {
      if (Cgroup::at(level).children().empty()) remove(level, {});
    }
  }

 private:
  // systemd accepts a limit for a controller that it lacks, and silently does nothing.
  void require_controllers(const Limits& limits) const {
    const std::string text = root_.read("cgroup.controllers").value_or("");
    for (const std::string_view controller : controllers_of(limits)) {
      if (sys::has(sys::split(text), controller)) continue;
      throw sys::Error{sys::Problem{
          sys::Problem::Kind::kNotDelegated,
          fmt::format("the {} controller is not delegated to {}", controller, *root_.path().directory()),
          fmt::format("add {} to Delegate= in a drop-in for user@.service", controller)}};
    }
  }

  Cgroup root_;
  Systemd systemd_;
};

}  // namespace

std::unique_ptr<Driver> make_systemd_driver(const sys::User& user) {
  return std::make_unique<SystemdDriver>(user);
}

}  // namespace jobhook::cgroup
