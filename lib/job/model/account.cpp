#include "lib/job/model/account.h"

#include <algorithm>
#include <set>
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

using process::SharedObject;

// Hands each process and each shared object to the first task that claims it.
class Claims {
 public:
  explicit Claims(const Snapshot& seen) : seen_{seen} {
    for (const auto& [run, dir] : seen.shm_dirs) objects_.insert({.space = dir.device});
  }

  Memory claim(const TaskReading& task) {
    std::vector<const ProcessReading*> own;
    for (const pid_t pid : task.members) {
      const auto found = seen_.processes.find(pid);
      if (pids_.insert(pid).second && found != seen_.processes.end()) own.push_back(&found->second);
    }
    if (task.counters) return *task.counters;
    const uint64_t objects = claim_objects(task);
    Memory sum =
        seen_.precision == Precision::kRough ? add_resident(own) : add_shares(own, objects + shm_bytes(task));
    return sum += {.used = objects, .certain = objects};
  }

 private:
  [[nodiscard]] uint64_t shm_bytes(const TaskReading& task) const {
    const auto dir = seen_.shm_dirs.find(task.run);
    return dir == seen_.shm_dirs.end() ? 0 : dir->second.bytes;
  }

  uint64_t claim_objects(const TaskReading& task) {
    uint64_t bytes = 0;
    for (const process::SharedUse& use : task.objects) {
      const bool is_part_of_another =
          use.object.kind == SharedObject::Kind::kFile && objects_.contains({.space = use.object.space});
      if (!is_part_of_another && objects_.insert(use.object).second) bytes += use.bytes;
    }
    return bytes;
  }

  // A private page can be shared only with a fork, so those that have run a program have none in common.
  [[nodiscard]] Memory add_resident(const std::vector<const ProcessReading*>& processes) const {
    Memory sum;
    for (const auto* process : processes) {
      const process::Resident& resident = process->resident;
      sum += {.used = resident.without_cache(),
              .certain = process->stat.has_not_executed() ? 0 : resident.anonymous,
              .cache = resident.file,
              .swap = resident.swap};
    }
    sum.certain = sys::minus(sum.certain, seen_.most_freed);
    return sum;
  }

  // Each process is read at another moment. A page that one maps in between is divided among fewer for those
  // before it than for those after, so the sum may be too high by that page.
  [[nodiscard]] Memory add_shares(const std::vector<const ProcessReading*>& processes,
                                  uint64_t shared_so_far) const {
    Memory sum;
    process::Pages shares;
    process::Pages doubtful;
    process::Pages largest;
    std::map<std::string, uint64_t> largest_orphans;
    for (const auto* process : processes) {
      const process::Pages share =
          process->share ? *process->share : hidden_share(*process, shared_so_far, largest_orphans);
      sum += {.used = share.anonymous,
              .cache = share.freed,
              .swap = share.swap,
              .uncertain = process->share ? 0 : process->resident.without_cache() - share.without_cache()};
      shares.shared += share.shared;
      shares.file += share.file;
      doubtful.shared += process->mapped_meanwhile.shared;
      doubtful.file += process->mapped_meanwhile.file;
      largest.shared = std::max(largest.shared, process->resident.shared);
      largest.file = std::max(largest.file, process->resident.file);
    }
    // All that one process has mapped is there in any case.
    sum.used += std::max(sys::minus(shares.shared, doubtful.shared), std::min(shares.shared, largest.shared));
    sum.cache += std::max(sys::minus(shares.file, doubtful.file), std::min(shares.file, largest.file));
    sum.certain = sum.used;
    return sum;
  }

  // Of a process that hides its mappings, only the resident size is known. It is charged for as much of that
  // as can't be another's too.
  [[nodiscard]] process::Pages hidden_share(const ProcessReading& process, uint64_t& shared_so_far,
                                            std::map<std::string, uint64_t>& largest_orphans) const {
    const process::Resident& resident = process.resident;
    uint64_t inherited = 0;
    if (process.stat.has_not_executed()) {
      const auto parent = seen_.processes.find(process.stat.parent);
      uint64_t& largest_sibling = largest_orphans[process.stat.name];
      inherited = parent != seen_.processes.end()
                      ? parent->second.resident.peak
                      : std::exchange(largest_sibling, std::max(largest_sibling, resident.anonymous));
    }
    const uint64_t shared = sys::minus(resident.shared, shared_so_far);
    shared_so_far += shared;
    return {.anonymous = sys::minus(resident.anonymous, inherited),
            .shared = shared,
            .file = resident.file,
            .swap = inherited > 0 ? 0 : resident.swap};
  }

  const Snapshot& seen_;
  std::set<pid_t> pids_;
  std::set<SharedObject> objects_;
};

// Returns what `whole` had of it.
Memory take_from(Memory& whole, Memory part) {
  for (const auto figure : {&Memory::used, &Memory::cache, &Memory::swap, &Memory::shared}) {
    part.*figure = std::min(part.*figure, whole.*figure);
    whole.*figure -= part.*figure;
  }
  // A rough figure may have taken more than the task has, so the rest is no less certain for it.
  part.certain = std::min({part.certain, part.used, whole.certain});
  whole.certain = std::min(whole.certain - part.certain, whole.used);
  return part;
}

}  // namespace

Memory& Memory::operator+=(const Memory& other) {
  return *this = {used + other.used, certain + other.certain, cache + other.cache,
                  swap + other.swap, shared + other.shared,   uncertain + other.uncertain};
}

std::map<std::string, RunAccount> account(const Snapshot& seen) {
  std::vector<std::pair<const TaskReading*, Memory>> parts;
  parts.reserve(seen.tasks.size());
  for (const TaskReading& task : seen.tasks) parts.emplace_back(&task, Memory{});
  // A cgroup has its processes in any case, and a container is nearer to them than its command. An outer
  // cgroup sorts before those within it.
  std::ranges::stable_sort(parts, {}, [](const auto& part) {
    const TaskReading& task = *part.first;
    return std::tuple{!task.counters, task.counters ? task.cgroup.size() : 0, !task.is_container};
  });

  Claims claims{seen};
  std::map<std::string, Memory*> by_cgroup;
  for (auto& [task, memory] : parts) {
    memory = claims.claim(*task);
    // Whatever is in another task's cgroup has been counted there, and is moved from that task to this.
    for (std::string path = task->cgroup; !path.empty(); path = sys::parent_of(path)) {
      if (const auto outer = by_cgroup.find(path); outer != by_cgroup.end()) {
        memory = take_from(*outer->second, memory);
        break;
      }
    }
    if (task->counters) by_cgroup[task->cgroup] = &memory;
  }

  std::map<std::string, RunAccount> runs;
  for (const auto& [task, memory] : parts) {
    RunAccount& run = runs[task->run];
    run.tasks[task->id] = memory;
    run.steps[task->step] += memory;
    run.total += memory;
  }
  for (const auto& [run, dir] : seen.shm_dirs) {
    // The tasks' cgroups may already have been charged for some of it.
    Memory& total = runs[run].total;
    const uint64_t rest = sys::minus(dir.bytes, total.shared);
    total += {.used = rest, .certain = rest};
  }
  return runs;
}

}  // namespace jobhook::job
