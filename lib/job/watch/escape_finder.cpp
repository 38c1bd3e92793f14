#include "lib/job/watch/escape_finder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>
#include <map>
#include <thread>
#include <utility>

#include "lib/cgroup/members.h"
#include "lib/cgroup/slices.h"
#include "lib/job/cgroups/detach.h"
#include "lib/job/engines/facts.h"
#include "lib/job/engines/programs.h"
#include "lib/job/store/escapes.h"
#include "lib/job/store/restarts.h"
#include "lib/job/usage/pace.h"
#include "lib/job/watch/reaper.h"
#include "lib/job/watch/schedule.h"
#include "lib/process/tree.h"
#include "lib/record/harmless.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/poll.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// A process is moved into a new cgroup a moment after it is made, and scans follow closely for that long.
constexpr sys::Duration kTimeToMove = 2s;
// Scanning may take at most one part in this many of a CPU, then and otherwise.
constexpr int kBusyShare = 20;
constexpr int kQuietShare = 1000;
constexpr sys::Duration kSecondScan = 5ms;
// A client that has asked for a container still waits for it this long after its cgroup was made, if at all.
constexpr sys::Duration kTimeToStart = 500ms;

}  // namespace

EscapeFinder::EscapeFinder(Run& run, const Task& task, std::vector<std::string> engines, JoinBuildStep join)
    : run_{run},
      task_id_{task.id},
      join_{std::move(join)},
      bypasses_{std::move(engines)},
      level_{task.placement().is_sampled() ? cgroup::Cgroup{} : cgroup::Cgroup::at(task.level)} {
  watch_for_new_cgroups();
}

// With dnotify, since a user has few inotify descriptors and closing one takes longer than a short command.
void EscapeFinder::watch_for_new_cgroups() {
  sigset_t signal{};
  ::sigaddset(&signal, SIGIO);
  ::sigprocmask(SIG_BLOCK, &signal, nullptr);
  signals_ = sys::Fd{::signalfd(-1, &signal, SFD_NONBLOCK | SFD_CLOEXEC)};
  const auto folder_of = [](const std::string& cgroup) {
    return cgroup::Path::at(cgroup).directory().value_or("");
  };
  const bool has_systemd = cgroup::features().has_systemd;
  const std::string root = has_systemd ? cgroup::manager_root(run_.user()) : "";
  std::set<std::string> folders;
  for (const char* parent :
       {"", "/system.slice", "/machine.slice", "/user.slice", "/app.slice", "/libpod_parent"})
    folders.insert(folder_of(root + parent));
  if (bypasses_.has_engines())
    folders.insert(
        {folder_of(""), folder_of("/system.slice"), folder_of("/docker"), folder_of("/docker/buildkit")});
  if (const auto& allocation = run_.state.allocation) folders.insert(folder_of(allocation->cgroup));
  // A service has its file there before it has a cgroup.
  if (has_systemd)
    folders.insert(
        {"/run/systemd/transient", fmt::format("/run/user/{}/systemd/transient", run_.user().uid)});
  for (const std::string& path : folders) {
    sys::Fd directory{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (directory && ::fcntl(directory.get(), F_NOTIFY, DN_CREATE | DN_MULTISHOT) == 0)
      watched_.push_back(std::move(directory));
  }
}

void EscapeFinder::add_to(sys::PollSet& set) const {
  add_readable(set, signals_.get());
  for (const Joining& joining : joining_) add_readable(set, joining.helper.fd());
}

sys::Instant EscapeFinder::scan() {
  std::erase_if(joining_, [](const Joining& joining) {
    if (!joining.helper.has_exited()) return false;
    joining.init.signal(SIGCONT);
    return true;
  });
  if (sys::drain(signals_.get())) {
    last_change_ = sys::now();
    next_scan_ = scanned_at_ + std::max<sys::Duration>(cost_ * kBusyShare / 4, 2ms);
  }
  if (sys::now() < next_scan_) return next_scan_;
  record_escaped(find_escaped());
  next_scan_ = {};
  scanned_at_ = sys::now();
  if (!unconfirmed_.empty()) return sys::now() + kSecondScan;
  const sys::Duration quiet = sys::now() - last_change_.value_or(began_);
  const sys::Instant rested = sys::now() + cost_ * (quiet < kTimeToMove ? kBusyShare : kQuietShare);
  const sys::Instant due = due_in(std::max<sys::Duration>(quiet / 4, 4ms));
  // After a long rest it waits for a regular wake-up.
  next_scan_ = rested <= due ? due
               : rested < next_wake_up()
                   ? rested
                   : next_wake_up() + (rested - next_wake_up()) / kWakePeriod * kWakePeriod;
  return next_scan_;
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
    return task.is<Container>() && task.placement().origin.inode &&
           sys::is_within(cgroup, task.placement().origin.path.memory());
  });
  return is_tasks ? std::nullopt : std::optional{cgroup};
}

// `init` is the child of a process that may be a container's monitor.
void EscapeFinder::check_container(const process::Stat& init) const {
  const auto monitor = process::read_stat(init.parent);
  const auto container = monitor ? monitored_container(*monitor, init) : std::nullopt;
  if (!container || has_run_in(run_, container->id) ||
      (!container->is_exec && is_left_outside(run_, container->id)))
    return;
  // Beneath another watcher, it is that one's concern.
  const auto above = monitor->parent == ::getpid() ? std::nullopt : process::read_stat(monitor->parent);
  if (above && is_infrastructure(*above, ::getpid())) return;
  record_escape(run_, task_id_, container->id,
                container->is_exec
                    ? unheld_exec(container->name)
                    : unheld_container(container->name, process::read_uid(monitor->pid) != ::getuid()));
}

// A `jobhook run` of this user's says so itself when it leaves the job.
void EscapeFinder::check_watcher(const process::Stat& watcher) const {
  const auto uid = process::read_uid(watcher.pid);
  if (!uid || uid == ::getuid() || !traits_of(watcher).is_watcher) return;
  record_escape(run_, task_id_, fmt::format("user {}", *uid),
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
  if (*first != stat.pid) return true;
  if (!build_steps_.insert(*id).second) return !has_escaped(run_, *id);
  auto init = process::Pidfd::open(stat);
  if (!init) return true;
  // Joining waits for the job's lock, so a fork does it. Stopped, the step can't end before it has a watcher.
  // Either of the two lets it go on if the other dies.
  const pid_t helper =
      sys::spawn_background("add a build's step to the job", [&](const sys::Ready& ready, int ready_fd) {
        detach(run_.user(), {init->fd(), ready_fd}, kJoinerName, {}, true);
        ready();
        init->signal(SIGSTOP);
        record::attempt([&] {
          try {
            join_(*init, *id);
          } catch (const sys::Error& error) {
            if (!init->has_exited())
              record_escape(
                  Run::reopen(run_.user(), run_.name()), task_id_, *id,
                  {.what = "a step of an image build", .why = error.what(), .kind = record::Escape::kBuild});
          }
        });
        init->signal(SIGCONT);
      });
  if (auto opened = process::Pidfd::open(helper)) joining_.push_back({std::move(*init), std::move(*opened)});
  return true;
}

std::vector<process::Stat> EscapeFinder::find_escaped() {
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
  bypasses_.check(run_, task_id_, found, last_change_ && sys::now() < *last_change_ + kTimeToStart);
  cost_ = std::chrono::microseconds{std::clock() - began};
  build_servers_.check(run_, task_id_, found);
  found.clear();
  for (auto& [stat, cgroup] : outside) {
    if (!join_build_step(stat, cgroup) && !is_starting_another(stat)) found.push_back(std::move(stat));
  }
  return found;
}

// An engine's helper can't be told from any other program while it is in `exec`, so each must be found twice.
void EscapeFinder::record_escaped(const std::vector<process::Stat>& escaped) {
  const std::set<std::string> before = std::exchange(unconfirmed_, {});
  std::map<std::string, process::Stat> by_cgroup;
  for (const process::Stat& stat : escaped)
    by_cgroup.emplace(cgroup::Path::of_process(stat.pid).memory(), stat);
  for (const auto& [cgroup, stat] : by_cgroup) {
    const std::string key = task_id_ + " to " + cgroup;
    if (has_escaped(run_, key)) continue;
    if (!before.contains(cgroup)) {
      unconfirmed_.insert(cgroup);
      continue;
    }
    record_escape(run_, task_id_, key,
                  {fmt::format("{} (pid {})", record::harmless_name(stat.name), stat.pid),
                   fmt::format("it left the job's cgroup for {}; have it stay where it is started",
                               cgroup.empty() ? "/" : cgroup)});
  }
}

void EscapeFinder::signal_escaped(int signal) {
  for (const process::Stat& stat : level_ ? find_escaped() : std::vector<process::Stat>{}) {
    if (const auto process = process::Pidfd::open(stat)) process->signal(signal);
  }
}

void EscapeFinder::kill_escaped() {
  if (!Reaper::has_children()) return;
  record_escaped(find_escaped());
  if (!unconfirmed_.empty()) {
    std::this_thread::sleep_for(kSecondScan);
    record_escaped(find_escaped());
  }
  sys::wait_until(sys::now() + 5s, [&] {
    signal_escaped(SIGKILL);
    return !level_ || find_escaped().empty();
  });
}

}  // namespace jobhook::job
