#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "lib/cgroup/path.h"
#include "lib/config/request.h"
#include "lib/launcher/launcher.h"
#include "lib/process/tracker.h"
#include "lib/record/event.h"
#include "lib/sys/overloaded.h"

namespace jobhook::job {

inline constexpr const char* kHoldId = "hold";
inline constexpr const char* kExternId = "extern";

// The rows of the placement table.

// Beneath its level of the job's tree.
struct InJob {
  // In the memory hierarchy, init has left the runtime's cgroup for the level itself.
  bool is_lifted = false;
};
// Moved to its level, in the memory hierarchy alone.
struct Moved {};
// In a cgroup of its own, outside the tree.
struct OwnCgroup {};
// With no cgroup that proves a process to be the task's.
struct Tracked {
  process::Selector selector;
};

// Where a task's processes are.
struct Placement {
  // Where the runtime, or the caller, put init.
  struct FirstCgroup {
    cgroup::Path path;
    std::optional<uint64_t> inode;  // Set if init was alone there. A later container may reuse the path.
    bool is_owned = false;          // It is also named after this container, so no other will be put there.
  };
  // Wider counts of OOM kills at the start, for when the task's own counter is gone or never was.
  struct KillsNearby {
    cgroup::Path parent;  // With none, the machine stands for it.
    std::optional<uint64_t> in_parent;
    std::optional<uint64_t> in_machine;  // That cgroup can go with the task too.
  };

  std::variant<Tracked, InJob, Moved, OwnCgroup> row;
  FirstCgroup origin;
  KillsNearby nearby;

  template <typename Row>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Row>(row);
  }
  [[nodiscard]] bool is_sampled() const { return is<Tracked>() || is<OwnCgroup>(); }
  [[nodiscard]] bool has_left_origin() const {
    return is<Moved>() || (is<InJob>() && std::get<InJob>(row).is_lifted);
  }
  // Nothing if there is no process to track.
  [[nodiscard]] std::optional<process::Selector> selector() const {
    const auto* tracked = std::get_if<Tracked>(&row);
    return tracked != nullptr && !tracked->selector.roots.empty() ? std::optional{tracked->selector}
                                                                  : std::nullopt;
  }
};

// What a caller's scheduler or CI job imposes.
struct Launch {
  launcher::Job job;
  std::optional<process::Identity> step_owner;
  Limits job_limits;
  Limits step_limits;
  std::vector<int> cpus;
};

// A place in a job for a container or command that has yet to start.
struct Reservation {
  bool is_container = true;
  std::string secret;
  std::optional<process::Identity> caller;  // It lapses if this process dies.
  bool is_callers_only_work = false;        // Otherwise the caller may outlive a failed start.
  std::optional<std::string> rank;
  std::optional<Launch> launch;
  bool is_inherited = false;  // Its job came from its caller, not from an annotation.
  std::vector<pid_t> extern_pids;
  config::TraceRequest trace;
  std::optional<gid_t> gid;
  bool has_shm_dir = false;
  std::optional<sys::Instant> waiting_since;  // For room.
  std::optional<record::StartWait> wait;      // Once that is over.
};

struct SignalSent {
  enum class Sender {
    kKill,    // `jobhook kill`.
    kCaller,  // Of `jobhook run`.
    kScheduler,
  };

  int signal = 0;
  sys::Instant at;
  Sender sender = Sender::kKill;
};

struct Adoptee {
  process::Identity process;
  cgroup::Path origin;
};

// What a container and a command have in common.
struct Workload {
  process::Identity init;
  Placement placement;
  std::optional<Launch> launch;
  std::optional<SignalSent> signalled;
  // Those that were adopted for it, until it is seen to run its program. If it never does, they are given
  // back.
  std::vector<Adoptee> adoptees;
};

struct Container : Workload {
  std::string id;
  std::string bundle;
  std::optional<std::string> exit_file;
  std::optional<gid_t> gid;
  bool has_pid_namespace = false;  // Everything in it dies with init.
  bool has_shm_dir = false;
  bool has_ipc_namespace = false;        // Its own, or its job's.
  std::optional<int> stop_signal;        // What init is to get in place of SIGTERM.
  std::optional<uint64_t> memory_limit;  // Its engine's, at the start.
};

struct HostCommand : Workload {
  std::string program;
  process::Identity caller;  // The `jobhook run` that stands for it.
  process::Identity reaper;  // Its first watcher. What is beneath any other watcher is another task's.
  bool is_owner = false;     // When the last owner exits, the job is stopped.

  std::optional<process::Identity> engine_service;  // It is in the task, and is no leftover.
  Limits carried;                                   // What it has brought along from its caller's cgroups.
};

// One of a scheduler's steps, which jobhook only watches. Its init is the watcher.
struct WatchedStep : Workload {
  pid_t first_task = 0;
  pid_t daemon = 0;  // The scheduler's process for the step.
  std::string program;
};

// Keeps a job open from `jobhook create` on, or for as long as a pod's sandbox container runs.
struct Hold {
  struct Sandbox {
    std::string id;
    process::Identity init;
  };
  std::optional<Sandbox> sandbox;
};

// The adopted processes. Unlike the others, it keeps no job alive.
struct ExternStep {
  Placement placement;
  Limits carried;  // What its level has from the cgroups that they left.
};

struct Stopping {
  record::StopReason reason = record::StopReason::kEnd;
  sys::Instant since;
  bool follows_containers = true;  // The job may have containers, which are to stop first.
};

struct Task {
  using Role = std::variant<Reservation, Container, HostCommand, Hold, ExternStep, WatchedStep>;

  std::string id;  // Names its files.
  std::string step;
  std::optional<int> number;
  sys::Instant since;
  std::string level;                  // Its cgroup in the job's tree, if one was made.
  std::optional<std::string> parent;  // The id of the command that it was started beneath.
  bool is_dependent = false;          // It does not keep its run open, and is stopped once no task does.
  Limits limits;                      // Its own.
  std::optional<uint64_t> claim;      // The memory that it has declared.
  bool lacks_room = false;            // It had to start before that fitted.
  std::optional<sys::Instant> deadline;
  std::optional<Stopping> stop;
  Role role;

  template <typename One>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<One>(role);
  }
  template <typename... Cases>
  decltype(auto) visit(Cases... cases) const {
    return std::visit(sys::Overloaded{cases...}, role);
  }

  // Null unless it is a container, a command or a scheduler's step.
  [[nodiscard]] const Workload* workload() const {
    return visit([]<typename One>(const One& one) -> const Workload* {
      if constexpr (std::is_base_of_v<Workload, One>) return &one;
      return nullptr;
    });
  }
  [[nodiscard]] Workload* workload() { return const_cast<Workload*>(std::as_const(*this).workload()); }

  // Null for a hold and a reservation, which have no processes.
  [[nodiscard]] Placement* placed() {
    if (auto* adopted = std::get_if<ExternStep>(&role)) return &adopted->placement;
    return workload() != nullptr ? &workload()->placement : nullptr;
  }
  [[nodiscard]] const Placement& placement() const {
    static const Placement kNone;
    const Placement* own = const_cast<Task*>(this)->placed();
    return own != nullptr ? *own : kNone;
  }
  [[nodiscard]] bool dies_with_init() const {
    return is<Container>() && std::get<Container>(role).has_pid_namespace;
  }
};

}  // namespace jobhook::job
