#pragma once

#include "lib/cgroup/driver.h"
#include "lib/config/request.h"
#include "lib/launcher/launcher.h"
#include "lib/process/tracker.h"
#include "lib/record/writer.h"

// What is stored about a running job: enough for any process to carry on where another was killed.
namespace jobhook::job {

inline constexpr int kStateFormat = 1;

// Where a run's cgroups are.
struct Tree {
  cgroup::Manager manager = cgroup::Manager::kDirectories;
  std::string anchor;  // The cgroup, not jobhook's, that holds them all.
  std::string job;
  // The limits of a cgroup that the tree could not be built beneath.
  cgroup::Limits copied;
  std::optional<std::string> copied_from;
  bool has_limits = false;  // Not yet, if its maker was killed.
};

// The directory that is the job's /dev/shm.
struct Area {
  bool is_tmpfs = false;
  bool has_huge_pages = false;
};

struct Tracing {
  std::string backend;
  uint64_t size_cap = 0;
  std::string parent;  // The task whose watcher launches the tracer.
};

struct RunState {
  int format = kStateFormat;
  std::string job;
  std::string id;
  std::string boot_id;
  record::Location record;
  bool syslog = false;
  config::JobOptions options;
  std::optional<uint64_t> memory;  // In force: `update` changes this, and not what was asked for.
  std::optional<uint64_t> user_memory;
  std::chrono::milliseconds grace{};
  std::optional<sys::Instant> deadline;
  std::optional<process::Identity> owner;
  std::optional<record::Launcher> launcher;
  std::optional<Tree> tree;
  std::string why_no_tree;  // Set once making one has failed.
  std::optional<Area> area;
  bool has_ipc_namespace = false;
  std::vector<config::Segment> segments;  // As they were asked for.
  std::vector<record::SegmentMade> unrecorded_segments;
  std::optional<Tracing> trace;
  int next_step = 0;
  // A run that no task ever started in leaves no record.
  bool is_recorded = false;

  bool is_ending = false;
  std::optional<sys::Instant> kill_time;  // Set when it is stopped with time to spare.
};

struct StepState {
  std::string name;
  config::StepOptions options;
  std::optional<uint64_t> memory;
  std::optional<sys::Instant> deadline;
  std::optional<process::Identity> owner;
  std::optional<record::Launcher> launcher;
  int next_task = 0;
  bool is_recorded = false;
  bool is_stopped = false;
  // A step's cgroup, with its counters, goes whenever the step has no task.
  uint64_t earlier_hits = 0;
  uint64_t earlier_swap_hits = 0;
};

// The hold of `jobhook create` and the extern step are no tasks to a user, but are kept like them.
enum class Kind { kContainer, kCommand, kHold, kExtern };

// The rows of the placement table.
enum class Placement {
  kNoCgroup,
  kUnderTask,
  kMoved,      // In the memory hierarchy alone.
  kElsewhere,  // In a cgroup of its own that is not the job's.
};

struct Stopping {
  record::StopReason reason = record::StopReason::kEnd;
  sys::Instant since;
};

struct Signalled {
  int signal = 0;
  sys::Instant at;
};

// What a caller's scheduler or CI job imposes.
struct Launch {
  launcher::Job job;
  std::optional<process::Identity> step_owner;
  cgroup::Limits job_limits;
  cgroup::Limits step_limits;
  std::vector<int> cpus;
};

struct TaskState {
  std::string id;  // Names its files.
  Kind kind = Kind::kContainer;
  std::string step;
  std::optional<int> number;
  std::optional<std::string> rank;
  std::optional<Launch> launch;
  bool is_inherited = false;  // Its job came from its caller, not from an annotation.

  // Until the task is claimed, it is a reservation for `asker`.
  std::string secret;
  std::optional<process::Identity> asker;
  sys::Instant since;
  std::vector<pid_t> extern_pids;
  config::TraceRequest trace;

  std::optional<process::Identity> init;
  std::optional<std::string> container;
  std::string bundle;
  std::optional<std::string> command;
  pid_t parent = 0;  // The command's first watcher. What is beneath any other watcher is another task's.
  std::optional<std::string> exit_file;
  bool has_own_pids = false;  // Everything in it dies with init.
  bool has_area = false;
  bool ends_job = false;

  Placement placement = Placement::kNoCgroup;
  std::string cgroup;  // The task's level in the tree, if it has one.
  cgroup::Group leaf;  // Where the runtime, or the caller, put init.
  // Set if init was alone there. The path can be another container's later; the inode can't.
  std::optional<uint64_t> leaf_inode;
  bool owns_leaf = false;  // It is also named after this container, so no other will be put there.
  bool is_moved = false;   // Init has left `leaf` for the task's level, in the memory hierarchy.
  std::optional<process::Marks> marks;  // Where no cgroup proves a process to be the task's.
  std::optional<gid_t> gid;
  // A wider count of OOM kills, for when the task's own counter is gone or never was.
  cgroup::Group surroundings;
  std::optional<uint64_t> kills_around;

  std::optional<Stopping> stop;
  std::optional<Signalled> signalled;

  [[nodiscard]] bool is_reservation() const { return !secret.empty(); }

  [[nodiscard]] bool is_sampled() const {
    return placement == Placement::kNoCgroup || placement == Placement::kElsewhere;
  }
};

// What lets a cgroup's peak without cache be worked out from one sample to the next.
struct LastSample {
  uint64_t peak = 0;
  uint64_t held = 0;
  uint64_t cache = 0;
  uint64_t page_faults = 0;
};

// What has been seen of a task, step or job and is not yet, or not only, in the record.
struct Progress {
  record::Usage usage;
  LastSample last;
  uint64_t oom_kills = 0;
  bool may_have_missed = false;
  // With start times. Without a cgroup, nothing else may be left to show whose they are.
  std::vector<std::pair<pid_t, uint64_t>> members;
  record::Samples samples;
  std::optional<record::TaskEnd> end;  // Saved before its leftovers are killed.
};

struct JobProgress {
  Progress job;
  std::map<std::string, Progress> steps;
  bool is_sampled = false;
};

}  // namespace jobhook::job
