#include "lib/job/usage/observer.h"

#include <algorithm>
#include <set>
#include <utility>
#include "lib/cgroup/members.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

uint64_t difference(uint64_t one, uint64_t other) { return std::max(one, other) - std::min(one, other); }

// When one has let go of its pages since they were read, those that were read later have had its share too.
bool has_kept_its_memory(const process::Stat& before) {
  const auto now = process::read_stat(before.pid);
  return now && now->start_time == before.start_time &&
         now->has_not_executed() == before.has_not_executed() && (!now->is_exiting() || now->threads > 1);
}

}  // namespace

void MemoryObserver::add(const Run& run, const Task& task, ProcessSet& processes,
                         std::optional<std::vector<process::Stat>> listed) {
  TaskReading& reading = seen_.tasks.emplace_back(TaskReading{
      run.name(), task.id, task.step, task.is<Container>(), task.placement().origin.path.memory()});
  if (const cgroup::Cgroup counters = processes.counters()) {
    reading.cgroup = counters.path().memory();
    reading.counters = read_counters(counters, seen_.precision).value_or(Memory{});
    counters_[seen_.tasks.size() - 1] = counters;
    return;
  }
  if (!listed) listed = processes.list();
  reading.objects = processes.shared_memory(*listed, seen_.precision == Precision::kExact);
  for (const process::Stat& stat : *listed) {
    reading.members.push_back(stat.pid);
    seen_.processes[stat.pid].stat = stat;
  }
}

void MemoryObserver::add_shm_dir(const Run& run) {
  if (const auto dir = measure_shm_dir(run)) seen_.shm_dirs[run.name()] = {dir->device, dir->bytes};
}

void MemoryObserver::add(const Run& run) {
  add_shm_dir(run);
  for (const Task& task : run.started_tasks()) add(run, task, *process_set_for(run, task));
}

void MemoryObserver::read_shares() {
  // These are counted whole, so no process is charged for mapping them.
  std::set<process::SharedObject> whole;
  for (const auto& [run, dir] : seen_.shm_dirs) whole.insert({.space = dir.device});
  for (const TaskReading& task : seen_.tasks) {
    for (const process::SharedUse& use : task.objects) whole.insert(use.object);
  }
  std::erase_if(seen_.processes, [](const auto& entry) {
    const process::Stat& stat = entry.second.stat;
    return stat.has_not_executed() && process::shares_address_space(stat.pid, stat.parent);
  });
  for (auto& [pid, reading] : seen_.processes)
    reading.share = process::read_proportional(reading.stat, whole);
  if (seen_.processes.size() < 2) return;
  for (auto& [pid, reading] : seen_.processes) {
    const process::Resident after = process::read_resident(reading.stat);
    reading.mapped_meanwhile = {.shared = difference(after.shared, reading.resident.shared),
                                .file = difference(after.file, reading.resident.file)};
  }
  std::erase_if(seen_.processes, [](const auto& entry) { return !has_kept_its_memory(entry.second.stat); });
}

Snapshot MemoryObserver::finish() && {
  if (seen_.processes.empty()) return std::move(seen_);
  for (const auto& [place, cgroup] : counters_) seen_.tasks[place].members = cgroup::members(cgroup);
  for (auto& [pid, reading] : seen_.processes) reading.resident = process::read_resident(reading.stat);
  if (seen_.precision == Precision::kExact) read_shares();
  return std::move(seen_);
}

RunAccount measure(const Run& run) {
  MemoryObserver observer{Precision::kExact};
  observer.add(run);
  return account(std::move(observer).finish())[run.name()];
}

Freed read_freed(const cgroup::Cgroup& cgroup, const cgroup::MemoryUse& use) {
  Freed freed{.reused = use.maybe_freed};
  // A process that is exiting can't be asked, though its pages are still charged. It will write to none.
  uint64_t unclaimed = sys::minus(use.without_cache(), use.shared);
  for (const pid_t pid : cgroup::members(cgroup)) {
    const auto shares = process::read_proportional({.pid = pid}, {});
    const process::Pages pages = shares ? *shares : process::Pages{process::read_resident({.pid = pid})};
    if (pages.freed > 0) freed.by_process[pid] = pages.freed;
    freed.reused = sys::minus(freed.reused, pages.freed);
    unclaimed = sys::minus(unclaimed, pages.anonymous + pages.freed);
  }
  freed.reused = sys::minus(freed.reused, unclaimed);
  return freed;
}

Memory memory_of(const cgroup::MemoryUse& use) {
  return {.used = use.without_cache(),
          .certain = sys::minus(use.without_cache(), use.maybe_freed),
          .cache = use.current - use.without_cache(),
          .swap = use.swap.value_or(0),
          .shared = use.shared};
}

std::optional<Memory> read_counters(const cgroup::Cgroup& cgroup, Precision precision) {
  auto use = cgroup::read_memory(cgroup);
  if (use && use->maybe_freed > 0 && precision == Precision::kExact) {
    const uint64_t reused = read_freed(cgroup, *use).reused;
    use->cache += std::exchange(use->maybe_freed, 0) - reused;
  }
  return use ? std::optional{memory_of(*use)} : std::nullopt;
}

std::optional<shm::DirUse> measure_shm_dir(const Run& run) {
  return run.state.shm_dir ? shm::measure_dir(run.shm_path(), run.state.shm_dir->is_tmpfs) : std::nullopt;
}

}  // namespace jobhook::job
