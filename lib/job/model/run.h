#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/cgroup/driver.h"
#include "lib/config/request.h"
#include "lib/config/settings.h"
#include "lib/limits/limits.h"
#include "lib/process/process.h"
#include "lib/record/writer.h"
#include "lib/sys/user.h"

// What is stored about a running job and its steps: enough for any process to carry on where another died.
namespace jobhook::job {

// Where a run's cgroups are.
struct Tree {
  cgroup::Manager manager = cgroup::Manager::kDirectories;
  std::string base;  // The cgroup, not jobhook's, that they are all beneath.
  std::string job;
  // The limits of a cgroup that the tree could not be built beneath.
  Limits copied;
  std::optional<std::string> copied_from;
  bool has_limits = false;  // Not yet, if its maker was killed.
};

// The directory that is the job's /dev/shm.
struct ShmDir {
  bool is_tmpfs = false;
  bool has_huge_pages = false;
};

struct Tracing {
  std::string backend;
  uint64_t size_cap = 0;
  std::string parent;  // The task whose watcher launches the tracer.
};

// What a job and a step have in common.
struct LevelState {
  Limits requested;
  Limits caps;  // From the `limits` setting.
  std::optional<record::Flags> flags;
  std::optional<uint64_t> memory;  // In force: `update` changes this, and not what was requested.
  std::vector<config::Warning> warnings;
  std::vector<config::Warning> sent_warnings;
  // Those that its own cgroup does not show: at a mirror of its limit, or while a step had another cgroup.
  uint64_t earlier_hits = 0;
  uint64_t earlier_swap_hits = 0;
  std::optional<sys::Instant> deadline;
  std::optional<process::Identity> owner;
  std::optional<record::Launcher> launcher;
  bool is_recorded = false;  // One that no task ever started in leaves no record.
};

// The scheduler's job that a run is in. It has one budget, whatever runs and tasks it has.
struct Allocation {
  std::string cgroup;
  std::optional<uint64_t> memory;

  bool operator==(const Allocation&) const = default;
};

// A plain user for whom root runs the job.
struct Reader {
  sys::Account account;
  std::string records;  // Empty for the user's usual folder.
  bool by_sudo = false;

  bool operator==(const Reader&) const = default;
};

// What began a run.
enum class Founder { kContainer, kCommand, kHold, kScheduler };

struct RunState : LevelState {
  std::string job;
  std::string id;
  Founder founder = Founder::kContainer;
  std::string first_task;
  sys::Duration began_at{};  // By the wall clock, to set against an engine's times.
  std::string boot_id;
  record::Location record;
  bool syslog = false;
  config::CommandDetail command_detail = config::CommandDetail::kNames;
  std::optional<config::OnOom> on_oom;
  std::optional<bool> shares_ipc;
  bool fits = false;
  std::vector<std::string> daemons;
  std::optional<uint64_t> user_memory;
  std::optional<Allocation> allocation;
  std::optional<uint64_t> allocated_cpus;
  std::optional<uint64_t> allocated_memory;
  bool is_beside_steps = false;  // The scheduler's steps have runs of their own, which see every kill.
  std::chrono::milliseconds grace{};
  std::optional<Tree> tree;
  std::optional<sys::Problem> why_no_tree;  // Set once making one has failed.
  std::optional<ShmDir> shm_dir;
  bool has_ipc_namespace = false;
  std::vector<config::Segment> segments;  // As they were asked for.
  std::vector<record::SegmentMade> unrecorded_segments;
  std::optional<Tracing> trace;
  int next_step = 0;
  std::optional<double> memory_share;  // The percentage that its memory limit was asked for as.
  std::vector<Reader> readers;
  std::optional<int> oom_score_adj;  // What its tasks have, once one is under a memory limit.
  // How often its state has been deleted and restored, and when each watcher will have put its task back.
  int restorations = 0;
  sys::Instant restored_at;

  bool is_ending = false;
  std::optional<sys::Instant> kill_time;  // Set when it is stopped with time to spare.
};

struct StepState : LevelState {
  std::string name;
  int next_task = 0;
  std::optional<uint64_t> claim;  // The memory that it has declared.
  bool is_numbered = false;       // Nobody has named it.
  bool is_stopped = false;
  bool is_renewed = false;  // It has new limits, with which no task has started yet.
};

// What lets a cgroup's peak without cache be worked out from one sample to the next.
struct LastSample {
  uint64_t peak = 0;
  uint64_t used = 0;  // Without cache.
  uint64_t cache = 0;
  uint64_t page_faults = 0;
  uint64_t shared = 0;
  // What was written to again after MADV_FREE, and when its processes may next be asked that.
  uint64_t reused = 0;
  sys::Instant next_reuse_check;
};

// What the watcher has made of the limits of the cgroup that a task's programs see.
struct Mirror {
  Limits own;                               // What the engine set there.
  std::optional<Limits> written;            // What was there after the watcher's last write.
  std::optional<record::LimitLevel> level;  // Whose memory limit that is, unless it is the task's own.
};

// What has been seen of a task, step or job and is not yet, or not only, in the record.
struct Progress {
  record::Usage usage;
  LastSample last;
  uint64_t oom_kills = 0;
  bool may_have_missed = false;
  Mirror mirror;
  std::optional<uint64_t> uncounted_memory;
  // With start times. Without a cgroup, nothing else may be left to show whose they are.
  std::vector<std::pair<pid_t, uint64_t>> members;
  record::Samples samples;
  std::vector<record::Process> processes;  // The largest and the busiest.
  std::optional<record::TaskEnd> end;      // Saved before its leftovers are killed.
};

struct JobProgress {
  Progress job;
  std::map<std::string, Progress> steps;
  bool is_sampled = false;
  std::optional<uint64_t> allocation_peak;
};

}  // namespace jobhook::job
