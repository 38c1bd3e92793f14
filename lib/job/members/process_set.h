#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/cgroup/memory_use.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/model/sampling.h"
#include "lib/job/store/run.h"
#include "lib/process/process.h"
#include "lib/process/shared_memory.h"
#include "lib/shm/dir.h"

namespace jobhook::job {

struct Leftovers {
  static constexpr size_t kMostNamed = 1000;
  // Beyond this many, killing them matters more than what they have used.
  static constexpr uint64_t kFew = 64;
  uint64_t count = 0;
  std::vector<record::NamedProcess> named;

  void add(pid_t pid, const std::string& name) {
    if (count++ < kMostNamed) named.push_back({pid, name});
  }
};

// The processes that are proved to be one task's.
class ProcessSet {
 public:
  ProcessSet() = default;
  ProcessSet(const ProcessSet&) = delete;
  ProcessSet& operator=(const ProcessSet&) = delete;
  virtual ~ProcessSet() = default;

  // Without a cgroup, zombies are included.
  virtual std::vector<process::Stat> list() = 0;
  // Perhaps with some that `includes` then denies. No process that it knows already is read for this.
  virtual std::vector<pid_t> pids() = 0;
  virtual bool includes(const process::Stat& stat) = 0;
  // Whether the list is still to be had: the runtime removes its own cgroup, and kills what is in it.
  [[nodiscard]] virtual bool can_be_listed() const = 0;
  // Nothing if the process has gone, or is no longer a member.
  virtual std::optional<process::Pidfd> open(const process::Stat& stat) = 0;
  void signal(int number);
  // The dead do not count.
  bool has_any_but(const std::vector<process::Stat>& others);
  // Lets those run that are stopped, or that the engine has paused, so that they can act on a signal.
  void resume();

  // The cgroup whose counters are the task's. Empty where its processes must be added up.
  [[nodiscard]] virtual cgroup::Cgroup counters() const = 0;

  // What the task keeps in use without mapping it, where no cgroup counts that.
  virtual std::vector<process::SharedUse> shared_memory(const std::vector<process::Stat>& /*listed*/,
                                                        bool /*must_be_fresh*/) {
    return {};
  }

  // Those that live on and are not already being killed. Where the kernel allows, none can fork afterwards.
  virtual Leftovers stop_leftovers() = 0;
  // Kills until passes prove that nothing is left. Returns those that are left at the deadline.
  std::vector<record::Unkillable> kill_all(sys::Instant deadline);
  virtual void thaw() = 0;
  // Returns whether it found nothing to kill.
  virtual bool kill_once(sys::Instant deadline) = 0;
};

// For a reservation, it has whatever a runtime put in the task's level before its start failed.
std::unique_ptr<ProcessSet> process_set_for(const Run& run, const Task& task, const TaskCgroups& cgroups);
inline std::unique_ptr<ProcessSet> process_set_for(const Run& run, const Task& task) {
  return process_set_for(run, task, TaskCgroups{task});
}
// Sends a signal that other tasks of the job may get too. A `jobhook run` or an engine's client in this one
// would pass it on to such a task, which would then have it twice. The servers of file systems are spared as
// well, since the others may need their files to act on it. Returns the clients and the servers.
std::vector<process::Stat> signal_work(const Run& run, const Task& own, ProcessSet& processes, int signal,
                                       const std::function<bool(const Task&)>& gets_it_too);

}  // namespace jobhook::job
