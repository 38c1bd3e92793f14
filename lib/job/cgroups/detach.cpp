#include "lib/job/cgroups/detach.h"

#include <sys/prctl.h>

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <string>
#include <string_view>
#include <utility>

#include "lib/cgroup/members.h"
#include "lib/cgroup/systemd.h"
#include "lib/job/engines/facts.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/seccomp.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Moving is slow, so a watcher stays unless its cgroup can be killed or limited while the task runs on.
bool own_cgroup_can_be_stopped() {
  return std::ranges::any_of(cgroup::Path::own().paths, [](const auto& entry) {
    const std::string& path = entry.second;
    const bool is_unit = sys::contains(path, ".service") || sys::contains(path, ".scope");
    return (is_unit && !is_monitors_cgroup(path)) || sys::contains(path, "/jobhook") ||
           launcher::is_scheduler_cgroup(path);
  });
}

}  // namespace

bool move_out_of_jobs(const sys::User& user, const std::vector<pid_t>& pids) {
  try {
    if (cgroup::features().has_systemd) {
      cgroup::Systemd{user}.start_scope(kWatcherName, "", pids);
    } else {
      for (const pid_t pid : pids) cgroup::move_into(cgroup::Cgroup::at(""), pid);
    }
    return true;
  } catch (const sys::Error&) {
    return false;
  }
}

bool move_back(const sys::User& user, const cgroup::Path& origin, const std::vector<pid_t>& pids) {
  try {
    for (const pid_t pid : pids) cgroup::move_into(cgroup::Cgroup{origin}, pid);
  } catch (const sys::Error&) {
    return move_out_of_jobs(user, pids);
  }
  return origin || move_out_of_jobs(user, pids);
}

void leave_caller(const sys::User& user, const std::vector<int>& keep, const char* name,
                  std::vector<pid_t> companions, bool keeps_cgroup) {
  sys::detach_from_caller(keep);
  ::prctl(PR_SET_NAME, name);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGXFSZ})
    static_cast<void>(std::signal(signal, SIG_IGN));
  sigset_t child{};
  ::sigaddset(&child, SIGCHLD);
  ::sigprocmask(SIG_SETMASK, &child, nullptr);
  // A leader has descriptors for each task, and a tracer for each event, step and CPU.
  sys::allow_all_descriptors();
  const std::string_view role = name;
  record::name_log_source(role == kServerName ? "socket" : role == kTracerName ? "tracer" : "watcher");
  companions.push_back(::getpid());
  if (!keeps_cgroup && own_cgroup_can_be_stopped()) move_out_of_jobs(user, companions);
}

void detach(const sys::User& user, const std::vector<int>& keep, const char* name,
            std::vector<pid_t> companions, bool keeps_cgroup) {
  leave_caller(user, keep, name, std::move(companions), keeps_cgroup);
  sys::confine();
}

}  // namespace jobhook::job
