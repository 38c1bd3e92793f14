#include "lib/job/watch/limit_mirror.h"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <string>
#include <utility>

#include "lib/cgroup/counters.h"
#include "lib/cgroup/limits.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {

using cgroup::Cgroup;

namespace {

// crun puts a container's cgroup inside a scope, and `podman stats` reads that. An engine's lower limit
// stays.
void mirror_on_scope(const Cgroup& leaf, std::optional<uint64_t> last_written, uint64_t memory) {
  const Cgroup scope{leaf.path().parent()};
  if (!scope.path().memory().ends_with(".scope")) return;
  const Limits found = cgroup::read_limits(scope);
  if (found.memory.value_or(UINT64_MAX) > memory || found.memory == last_written)
    cgroup::write_limits(scope, {.memory = memory, .swap = found.swap});
}

}  // namespace

LimitMirror::LimitMirror(const RunState& run, const StepState& step, Task task, Cgroup level, Cgroup leaf,
                         bool has_gap)
    : task_{std::move(task)}, leaf_{std::move(leaf)} {
  if (!task_.placement().is_sampled()) {
    const Tree& tree = run.tree.value();
    level_ = std::move(level);
    if (run.user_memory) user_level_ = Cgroup::at(sys::parent_of(tree.job));
    // In a cgroup namespace, the top can have limits too.
    for (std::string path = tree.base;; path = sys::parent_of(path)) {
      Cgroup above = Cgroup::at(path);
      if (cgroup::read_visible_limits(above).any()) outside_.push_back(above.keep_files_open());
      if (path.empty()) break;
    }
    // A watcher before this one has passed on those so far.
    if (has_gap) hits_ = cgroup::read_leaf_hits(level_, leaf_);
  }
  refresh(run, step);
}

void LimitMirror::refresh(RunState run, const StepState& step) {
  if (user_level_) run.user_memory.reset();  // A later job may have changed it.
  cap_ = cap_of(run, step, task_);
  if (const auto* command = std::get_if<HostCommand>(&task_.role))
    cap_.limits = tighter(cap_.limits, command->carried);
  // No program sizes itself by swap, and cgroup v1 would make a tighter limit of it.
  if (level_) cap_.limits.swap.reset();
}

Cap LimitMirror::read_cap() const {
  Cap cap = cap_;
  const auto include = [&](const Limits& limits, record::LimitLevel level) {
    if (limits.memory && sys::lesser(limits.memory, cap.limits.memory) != cap.limits.memory)
      cap.level = level;
    cap.limits = tighter(cap.limits, limits);
  };
  if (user_level_) include({.memory = cgroup::read_memory_limit(user_level_)}, record::LimitLevel::kUser);
  for (const Cgroup& above : outside_)
    include(cgroup::read_visible_limits(above), record::LimitLevel::kOutside);
  cap.limits =
      task_.placement().is<Moved>() ? cap.limits.memory_part() : cgroup::supported_part(leaf_, cap.limits);
  return cap;
}

void LimitMirror::tighten(const Cap& cap, Mirror& mirror) {
  const Limits found = cgroup::read_limits(leaf_);
  const Limits written = mirror.written.value_or(Limits{});
  Limits own = mirror.own;
  // The engine may have changed one and left the others as they were written.
  for_each_limit([&](const auto& limit) {
    if (found.*limit.member != written.*limit.member) own.*limit.member = found.*limit.member;
  });
  const Limits wanted = tighter(own, cap.limits);
  if (found == mirror.written && wanted == wanted_) return;
  try {
    cgroup::change_limits(leaf_, found, wanted);
    if (level_ && wanted.memory) mirror_on_scope(leaf_, written.memory, *wanted.memory);
    wanted_ = wanted;
  } catch (const sys::Error& error) {
    // With EBUSY more is in use, which the level's own limit will bring down.
    const bool is_being_removed = error.code() == ENOENT || error.code() == ENODEV;
    if (error.code() != EBUSY && !is_being_removed) record::write_log(record::Severity::kError, error.what());
  }
  const Limits result = cgroup::read_limits(leaf_);
  // A kill that has yet to be recorded belongs to the limit that was last there.
  if (!cgroup::still_has_memory_files(leaf_)) return;
  const bool is_mirrored =
      cap.limits.memory && wanted.memory == cap.limits.memory && (!level_ || own.memory != wanted.memory);
  mirror = {own, result, is_mirrored ? std::optional{cap.level} : std::nullopt};
}

void LimitMirror::pass_on_hits(Run& run, const Mirror& mirror) {
  if (!level_ || !mirror.written) return;
  // The counters are many files, and stand still while the peak is far from the limit.
  if (cgroup::read_peak(level_).value_or(UINT64_MAX) <= wanted_.memory.value_or(0) / 2) return;
  const uint64_t counted = cgroup::read_leaf_hits(level_, leaf_);
  const uint64_t fresh = sys::minus(counted, std::exchange(hits_, std::max(hits_, counted)));
  const bool is_steps = mirror.level == record::LimitLevel::kStep;
  if (fresh == 0 || (mirror.level != record::LimitLevel::kJob && !is_steps)) return;
  run.change([fresh, is_steps, name = task_.step](Run& locked) {
    auto step = is_steps ? locked.step(name) : std::nullopt;
    (step ? step->earlier_hits : locked.state.earlier_hits) += fresh;
    step ? locked.save(*step) : locked.save();
  });
}

void LimitMirror::keep(Run& run, Mirror& mirror) {
  pass_on_hits(run, mirror);
  if (const Cap cap = read_cap(); cap.limits.any() || mirror.written) tighten(cap, mirror);
}

}  // namespace jobhook::job
