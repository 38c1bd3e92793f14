#include "lib/job/watch/escape_finder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>
#include <thread>
#include <utility>

#include "lib/cgroup/members.h"
#include "lib/cgroup/slices.h"
#include "lib/job/engines/facts.h"
#include "lib/job/engines/programs.h"
#include "lib/job/store/escapes.h"
#include "lib/job/store/restarts.h"
#include "lib/job/usage/pace.h"
#include "lib/process/tree.h"
#include "lib/record/harmless.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/poll.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// A process is moved into a new cgroup a moment after it is made, and looks follow closely for that long.
constexpr sys::Duration kTimeToMove = 2s;
// Looking may take at most one part in this many of a CPU, then and otherwise.
constexpr int kBusyShare = 20;
constexpr int kQuietShare = 1000;

bool has_children() {
  siginfo_t any{};
  return ::waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

EscapeFinder::EscapeFinder(Run& run, const Task& task, JoinBuildStep join)
    : run_{run},
      join_{std::move(join)},
      level_{task.placement().is_sampled() ? cgroup::Cgroup{} : cgroup::Cgroup::at(task.level)},
      last_change_{sys::now()},
      next_look_{last_change_ + 20ms} {
  if (level_) watch_for_new_cgroups();
}

// With dnotify, since a user has few inotify descriptors and closing one takes longer than a short command.
void EscapeFinder::watch_for_new_cgroups() {
  sigset_t signal{};
  ::sigaddset(&signal, SIGIO);
  ::sigprocmask(SIG_BLOCK, &signal, nullptr);
  signals_ = sys::Fd{::signalfd(-1, &signal, SFD_NONBLOCK | SFD_CLOEXEC)};
  const std::string root = cgroup::features().has_systemd ? cgroup::manager_root(run_.user()) : "";
  for (const char* parent :
       {"", "/system.slice", "/machine.slice", "/user.slice", "/app.slice", "/libpod_parent"}) {
    const std::string path = cgroup::Path::at(root + parent).directory().value_or("");
    sys::Fd directory{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (directory && ::fcntl(directory.get(), F_NOTIFY, DN_CREATE | DN_MULTISHOT) == 0)
      watched_.push_back(std::move(directory));
  }
}

sys::Instant EscapeFinder::tick() {
  if (signals_ && sys::drain(signals_.get())) {
    last_change_ = sys::now();
    next_look_ = std::min(next_look_, last_change_ + std::max<sys::Duration>(cost_ * kBusyShare / 4, 2ms));
  }
  if (sys::now() < next_look_) return next_look_ < next_wake_up() ? next_look_ : sys::Instant::max();
  record_strays(find_strays());
  const sys::Duration quiet = sys::now() - last_change_;
  const sys::Duration rest = cost_ * (quiet < kTimeToMove ? kBusyShare : kQuietShare);
  next_look_ = std::max(due_in(std::max<sys::Duration>(quiet / 4, 4ms)), sys::now() + rest);
  return std::min(next_look_, next_wake_up());
}

std::optional<std::string> EscapeFinder::foreign_cgroup_of(const process::Stat& stat) const {
  const cgroup::Path path = cgroup::Path::of_process(stat.pid);
  const std::string cgroup = path.memory();
  // On cgroup v1, a process that is exiting shows the top of the hierarchy.
  const auto later = process::read_stat(stat.pid);
  if (!path || !later || later->is_exiting() || sys::is_within(cgroup, run_.state.tree.value().job) ||
      is_monitors_cgroup(cgroup))
    return std::nullopt;
  const bool is_tasks = std::ranges::any_of(run_.tasks(), [&](const Task& task) {
    return task.is<Container>() && task.placement().origin_inode &&
           sys::is_within(cgroup, task.placement().origin.memory());
  });
  return is_tasks ? std::nullopt : std::optional{cgroup};
}

// `init` is the child of a process that may be a container's monitor.
void EscapeFinder::check_container(const process::Stat& init) const {
  const auto monitor = process::read_stat(init.parent);
  const auto container = monitor ? monitored_container(*monitor, init) : std::nullopt;
  if (!container || has_run_in(run_, container->id) || is_in_other_job(run_, container->id)) return;
  // Beneath another watcher, it is that one's concern.
  const auto above = monitor->parent == ::getpid() ? std::nullopt : process::read_stat(monitor->parent);
  if (above && is_infrastructure(*above, ::getpid())) return;
  record_escape(run_, container->id,
                unheld_container(container->name, process::read_uid(monitor->pid) != ::getuid()));
}

// A `jobhook run` of this user's says so itself when it leaves the job.
void EscapeFinder::check_watcher(const process::Stat& watcher) const {
  const auto uid = process::read_uid(watcher.pid);
  if (!uid || uid == ::getuid() || !traits_of(watcher).is_watcher) return;
  record_escape(run_, fmt::format("user {}", *uid),
                {fmt::format("a job of user {}", *uid), "a job is one user's; start both as the same user"});
}

// Returns whether the process is accounted for, or may yet be.
bool EscapeFinder::join_build_step(const process::Stat& stat, const std::string& cgroup) {
  const auto id = build_step_in(cgroup);
  if (!id) return false;
  const std::vector<pid_t> members = cgroup::members(cgroup::Cgroup::at(cgroup));
  const auto first = std::ranges::find_if(members, process::is_namespace_init);
  // With none, the runtime is still at work, or the step shares the host's pid namespace.
  if (first == members.end()) return stat.has_not_executed() || members.empty();
  // Stopped, it can't end before it has a watcher.
  const auto init = *first == stat.pid ? process::Process::open(stat) : std::nullopt;
  if (!init || !init->signal(SIGSTOP)) return true;
  std::string obstacle;
  try {
    join_(*init, *id);
  } catch (const sys::Error& error) {
    obstacle = error.what();
  }
  init->signal(SIGCONT);
  if (!obstacle.empty() && !init->has_exited())
    record_escape(run_, *id, {"a step of an image build", obstacle});
  return obstacle.empty() || init->has_exited();
}

std::vector<process::Stat> EscapeFinder::find_strays() {
  const std::clock_t began = std::clock();
  std::vector<process::Stat> found = process::own_descendants();
  const std::vector<pid_t> members = cgroup::members(level_);
  std::vector<pid_t> monitors;
  for (const process::Stat& stat : found) {
    if (is_monitors_name(stat.name)) monitors.push_back(stat.pid);
  }
  std::vector<std::pair<process::Stat, std::string>> outside;
  for (const process::Stat& stat : found) {
    if (sys::has(monitors, stat.parent)) check_container(stat);
    if (stat.name == kWatcherName) check_watcher(stat);
    if (!level_ || std::ranges::binary_search(members, stat.pid) || is_infrastructure(stat, ::getpid()))
      continue;
    if (auto cgroup = foreign_cgroup_of(stat)) outside.emplace_back(stat, std::move(*cgroup));
  }
  cost_ = std::chrono::microseconds{std::clock() - began};
  build_servers_.check(run_, found);
  found.clear();
  for (auto& [stat, cgroup] : outside) {
    if (!join_build_step(stat, cgroup) && !is_starting_another(stat)) found.push_back(std::move(stat));
  }
  return found;
}

// An engine's helper can't be told from any other program while it is in `exec`, so each gets a second look.
void EscapeFinder::record_strays(const std::vector<process::Stat>& strays) {
  std::map<std::string, process::Stat> by_cgroup;
  for (const process::Stat& stat : strays)
    by_cgroup.emplace(cgroup::Path::of_process(stat.pid).memory(), stat);
  std::erase_if(by_cgroup, [&](const auto& entry) { return has_escaped(run_, "cgroup " + entry.first); });
  if (!by_cgroup.empty()) std::this_thread::sleep_for(5ms);
  for (const auto& [cgroup, seen] : by_cgroup) {
    const auto stat = process::read_stat(seen.pid);
    if (!stat || is_infrastructure(*stat, ::getpid()) || foreign_cgroup_of(*stat) != cgroup) continue;
    record_escape(run_, "cgroup " + cgroup,
                  {fmt::format("{} (pid {})", record::harmless_name(stat->name), stat->pid),
                   fmt::format("it left the job's cgroup for {}; have it stay where it is started",
                               cgroup.empty() ? "/" : cgroup)});
  }
}

void EscapeFinder::signal_strays(int signal) {
  for (const process::Stat& stat : level_ ? find_strays() : std::vector<process::Stat>{}) {
    if (const auto stray = process::Process::open(stat)) stray->signal(signal);
  }
}

void EscapeFinder::kill_strays() {
  if (!has_children()) return;
  record_strays(find_strays());
  sys::wait_until(sys::now() + 5s, [&] {
    signal_strays(SIGKILL);
    return !level_ || find_strays().empty();
  });
}

}  // namespace jobhook::job
