#include "lib/job/watch/detach.h"

#include <sys/prctl.h>

#include <csignal>

#include "lib/job/state/levels.h"
#include "lib/job/watch/watcher.h"
#include "lib/process/spared.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/seccomp.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Moving is slow, so a watcher stays unless its cgroup can be killed or limited while the task runs on.
// conmon's scope lasts as long as its container.
bool is_in_harms_way() {
  return std::ranges::any_of(cgroup::Group::own().paths, [](const auto& entry) {
    const std::string& path = entry.second;
    const bool is_unit =
        (sys::contains(path, ".service") || sys::contains(path, ".scope")) && !sys::contains(path, "conmon");
    return is_unit || sys::contains(path, "/jobhook") || launcher::is_scheduler_cgroup(path);
  });
}

}  // namespace

void become_watcher(const sys::User& user, const std::vector<int>& keep, std::string_view name) {
  sys::detach_from_caller(keep);
  ::prctl(PR_SET_NAME, name.data());
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGXFSZ})
    static_cast<void>(std::signal(signal, SIG_IGN));
  sigset_t child{};
  ::sigaddset(&child, SIGCHLD);
  ::sigprocmask(SIG_SETMASK, &child, nullptr);
  record::name_log_source(name == process::kTracerName ? "tracer" : "watcher");
  sys::confine();
  if (is_in_harms_way()) move_to_safety(user, {::getpid()});
}

void spawn_watcher(const Run& run, const std::string& task_id, const sys::Post& post, bool has_gap) {
  const sys::User& user = run.home()->user();
  sys::spawn_background("watch the task", [&](const sys::Ready& ready, int ready_fd) {
    become_watcher(user, {post.fd(), ready_fd});
    if (has_gap) process::disown_ancestors();
    Watcher watcher{user, {run.name(), task_id}, post, has_gap};
    ready();
    watcher.watch();
  });
}

}  // namespace jobhook::job
