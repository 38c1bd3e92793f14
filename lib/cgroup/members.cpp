#include "lib/cgroup/members.h"

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "lib/cgroup/version.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

// On a hybrid host, whether processes are in the v2 hierarchy too is up to the runtime.
bool is_populated(const Cgroup& cgroup) { return cgroup.read_keyed("cgroup.events", "populated") == 1; }

std::vector<pid_t> processes_in(const Cgroup& cgroup, std::string_view controller) {
  std::vector<pid_t> pids;
  for (const std::string& directory : cgroup.subtree(controller)) {
    const std::string text = cgroup.read(controller, directory + "/cgroup.procs").value_or("");
    for (const std::string_view line : sys::split(text, "\n")) {
      if (const pid_t pid = sys::to_number<pid_t>(line).value_or(0); pid > 0) pids.push_back(pid);
    }
  }
  std::ranges::sort(pids);
  pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
  return pids;
}

}  // namespace

std::vector<pid_t> members(const Cgroup& cgroup) { return processes_in(cgroup, "memory"); }

std::vector<pid_t> unified_only(const Cgroup& cgroup) {
  std::vector<pid_t> pids;
  if (is_v1() && is_populated(cgroup))
    std::ranges::set_difference(processes_in(cgroup, kUnified), members(cgroup), std::back_inserter(pids));
  return pids;
}

// The first test is far cheaper than listing thousands.
bool is_empty(const Cgroup& cgroup) { return !is_populated(cgroup) && members(cgroup).empty(); }

void move_into(const Cgroup& cgroup, pid_t pid) {
  for (const auto& [hierarchy, path] : cgroup.path().paths) {
    const int error = cgroup.try_write(hierarchy, "cgroup.procs", std::to_string(pid));
    if (error == 0 || error == ESRCH) continue;
    const std::string directory = cgroup.path().directory(hierarchy).value();
    errno = error;
    sys::fail_errno("move process {} into {}", pid, directory);
  }
}

bool kill_members(const Cgroup& cgroup) {
  return is_populated(cgroup) && cgroup.try_write(kUnified, "cgroup.kill", "1") == 0;
}

void freeze(const Cgroup& cgroup) {
  if (cgroup.try_write("freezer", is_v2() ? "cgroup.freeze" : "freezer.state", is_v2() ? "1" : "FROZEN") != 0)
    return;
  // A process in uninterruptible sleep can put it off for ever.
  sys::wait_until(sys::now() + 100ms, [&] {
    return is_v2() ? cgroup.read_keyed("cgroup.events", "frozen") != 0
                   : cgroup.read("freezer.state") != "FREEZING\n";
  });
}

void thaw(const Cgroup& cgroup) {
  for (const std::string& directory : cgroup.subtree("freezer"))
    cgroup.try_write("freezer", directory + (is_v2() ? "/cgroup.freeze" : "/freezer.state"),
                     is_v2() ? "0" : "THAWED");
}

}  // namespace jobhook::cgroup
