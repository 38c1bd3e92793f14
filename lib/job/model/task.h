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

namespace jobhook::job {

inline constexpr const char* kHoldId = "hold";
inline constexpr const char* kExternId = "extern";

// Where a task's processes are.
struct Placement {
  enum class Kind {
    kNoCgroup,   // It has none of its own.
    kInJob,      // It is beneath its level of the job's tree.
    kMoved,      // It was moved there in the memory hierarchy alone.
    kOwnCgroup,  // It has a cgroup of its own, outside the tree.
  };
  Kind kind = Kind::kNoCgroup;
  cgroup::Path origin;  // Where the runtime, or the caller, put init.
  // Set if init was alone there. A later container may reuse the path, but not the inode.
  std::optional<uint64_t> origin_inode;
  bool owns_origin = false;  // It is also named after this container, so no other will be put there.
  bool is_moved = false;     // Init has left `origin` for the task's level, in the memory hierarchy.
  std::optional<process::Selector> selector;  // Where no cgroup proves a process to be the task's.
  // A wider count of OOM kills, for when the task's own counter is gone or never was. With no path, it is
  // the whole machine's.
  cgroup::Path parent_cgroup;
  std::optional<uint64_t> parent_kills;
  std::optional<uint64_t> machine_kills;  // That cgroup can go with the task too.

  [[nodiscard]] bool is_sampled() const { return kind == Kind::kNoCgroup || kind == Kind::kOwnCgroup; }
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
  std::optional<std::string> rank;
  std::optional<Launch> launch;
  bool is_inherited = false;  // Its job came from its caller, not from an annotation.
  std::vector<pid_t> extern_pids;
  config::TraceRequest trace;
  std::optional<gid_t> gid;
  bool has_shm_dir = false;
};

struct SignalSent {
  int signal = 0;
  sys::Instant at;
  bool is_interrupt = false;  // It was sent to `jobhook run`, and not by `jobhook kill` or a scheduler.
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
  pid_t reaper = 0;          // Its first watcher. What is beneath any other watcher is another task's.
  bool ends_job = false;
  bool is_nested = false;
  std::optional<process::Identity> engine_service;  // It is in the task, and is no leftover.
  Limits carried;                                   // What it has brought along from its caller's cgroups.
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
  using Role = std::variant<Reservation, Container, HostCommand, Hold, ExternStep>;

  std::string id;  // Names its files.
  std::string step;
  std::optional<int> number;
  sys::Instant since;
  std::string level;  // Its cgroup in the job's tree, if one was made.
  std::optional<Stopping> stop;
  Role role;

  // Null unless its role is, or derives from, `Part`.
  template <typename Part>
  [[nodiscard]] const Part* as() const {
    return std::visit(
        [](const auto& each) -> const Part* {
          if constexpr (std::derived_from<std::decay_t<decltype(each)>, Part>) return &each;
          return nullptr;
        },
        role);
  }
  template <typename Part>
  [[nodiscard]] Part* as() {
    return const_cast<Part*>(std::as_const(*this).as<Part>());
  }
  template <typename Part>
  [[nodiscard]] bool is() const {
    return as<Part>() != nullptr;
  }

  // A hold and a reservation have an empty one.
  [[nodiscard]] const Placement& placement() const {
    static const Placement kNone;
    if (const auto* adopted = as<ExternStep>()) return adopted->placement;
    return is<Workload>() ? as<Workload>()->placement : kNone;
  }
  [[nodiscard]] bool dies_with_init() const { return is<Container>() && as<Container>()->has_pid_namespace; }
};

}  // namespace jobhook::job
