#include "lib/job/watch/leaf_keeper.h"

#include <sys/inotify.h>

#include "lib/cgroup/members.h"
#include "lib/job/state/levels.h"
#include "lib/job/watch/pace.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"

namespace jobhook::job {
namespace {

// Closing an inotify descriptor takes longer than all else that jobhook does for a short task.
constexpr sys::Duration kTimeBeforeNotify = 200ms;
// A job of a thousand containers has most of them polling, which must leave the host some time.
sys::Duration polling_interval(sys::Duration age) { return std::max<sys::Duration>(age / 20, 10ms); }

}  // namespace

LeafKeeper::LeafKeeper(const Run& run, const TaskState& task)
    : task_{task}, leaf_{task.is_moved ? task.leaf.only({"memory"}) : task.leaf} {
  refresh(run);
}

// `exec` starts its process in the runtime's cgroup, and `update` writes the limit there.
void LeafKeeper::bring_in() {
  const cgroup::Group level = cgroup::Group::at(task_.cgroup).only({"memory"});
  const auto pids_of = [](pid_t pid) { return process::namespace_inode(process::proc_path(pid, "ns/pid")); };
  for (const pid_t pid : cgroup::members(leaf_)) {
    if (task_.owns_leaf || pids_of(pid) == pids_of(task_.init.value().pid)) cgroup::move_into(level, pid);
  }
  const cgroup::Limits limits = cgroup::read_limits(leaf_);
  if (!limits.memory || limits == engines_) return;
  try {
    cgroup::write_limits(level, limits);
    engines_ = limits;
  } catch (const sys::Error& error) {
    if (error.code() != EBUSY) throw;  // More is in use than that, so it must wait.
  }
}

// `update`, and a reload of systemd, put the engine's own limits back.
void LeafKeeper::tighten() {
  const cgroup::Limits found = cgroup::read_limits(leaf_);
  const bool engine_wrote = found != written_;
  if (engine_wrote) engines_ = found;
  cgroup::Limits wanted = cgroup::tighter(engines_, cap_);
  // A limit that only the engine set stays as it is, and one needs its controller.
  if (!cap_.pids || !sys::exists(leaf_.file("pids.max"))) wanted.pids.reset();
  if (!cap_.cpus ||
      !leaf_.read(cgroup::host_version() == cgroup::Version::kV2 ? "cpu.max" : "cpu.cfs_quota_us"))
    wanted.cpus.reset();
  if (!engine_wrote && wanted == wanted_) return;
  written_ = found;
  try {
    if (cap_.any()) cgroup::write_limits(leaf_, wanted);
    wanted_ = wanted;
  } catch (const sys::Error& error) {
    // The sampled total will bring the use down.
    if (error.code() != EBUSY && leaf_.exists()) throw;
  }
  written_ = cgroup::read_limits(leaf_);
}

sys::Instant LeafKeeper::tend() {
  if (task_.placement == Placement::kElsewhere) {
    record::attempt([&] { tighten(); });
    return next_beat();
  }
  if (!changes_ && sys::now() > task_.since + kTimeBeforeNotify) {
    // A user has only so many of these, so some tasks of a large job go on polling.
    changes_ = sys::Fd{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    if (changes_) ::inotify_add_watch(changes_.get(), leaf_.directory()->c_str(), IN_MODIFY);
    next_look_ = {};
  }
  // A write through another mount of the hierarchy is not announced.
  if (sys::drain(changes_.get()) || sys::now() >= next_look_) {
    next_look_ = changes_ ? next_beat() : due_in(polling_interval(sys::now() - task_.since));
    record::attempt([&] { bring_in(); });
  }
  return next_look_;
}

}  // namespace jobhook::job
