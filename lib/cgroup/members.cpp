#include "lib/cgroup/members.h"

#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {

std::vector<pid_t> members(const Group& group) {
  std::vector<pid_t> pids;
  const auto top = group.directory();
  if (!top) return pids;
  for (const std::string& directory : subtree(*top)) {
    const std::string text = sys::read_kernel_file(directory + "/cgroup.procs").value_or("");
    for (const std::string_view line : sys::split(text, "\n")) {
      if (const pid_t pid = sys::to_number<pid_t>(line).value_or(0); pid > 0) pids.push_back(pid);
    }
  }
  std::ranges::sort(pids);
  pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
  return pids;
}

bool is_empty(const Group& group) {
  // Far cheaper than listing thousands, where the v2 hierarchy has them.
  return sys::keyed_number(group.read("cgroup.events").value_or(""), "populated") != 1 &&
         members(group).empty();
}

void move_into(const Group& group, pid_t pid) {
  for (const std::string& directory : group.directories()) {
    errno = sys::try_write_kernel_file(directory + "/cgroup.procs", std::to_string(pid));
    if (errno != 0 && errno != ESRCH) sys::fail_errno("move process {} into {}", pid, directory);
  }
}

bool kill_members(const Group& group) {
  // On a hybrid host, whether processes are in the v2 hierarchy too is up to the runtime.
  return sys::keyed_number(group.read("cgroup.events").value_or(""), "populated") == 1 &&
         sys::try_write_kernel_file(group.file("cgroup.kill"), "1") == 0;
}

void freeze(const Group& group) {
  const bool is_v2 = host_version() == Version::kV2;
  if (sys::try_write_kernel_file(group.file(is_v2 ? "cgroup.freeze" : "freezer.state"),
                                 is_v2 ? "1" : "FROZEN") != 0)
    return;
  // A process in uninterruptible sleep can put it off for ever.
  sys::wait_until(sys::now() + 100ms, [&] {
    return is_v2 ? sys::keyed_number(group.read("cgroup.events").value_or(""), "frozen") != 0
                 : group.read("freezer.state") != "FREEZING\n";
  });
}

void thaw(const Group& group) {
  if (host_version() == Version::kV2) sys::try_write_kernel_file(group.file("cgroup.freeze"), "0");
  const auto top = group.directory("freezer");
  if (host_version() != Version::kV1 || !top) return;
  for (const std::string& directory : subtree(*top))
    sys::try_write_kernel_file(directory + "/freezer.state", "THAWED");
}

}  // namespace jobhook::cgroup
