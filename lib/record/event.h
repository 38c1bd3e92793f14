#pragma once

#include <sys/types.h>

#include <array>
#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/limits/limits.h"
#include "lib/record/process.h"
#include "lib/record/usage.h"
#include "lib/sys/text.h"

// The lines of a record. Each also has "event", its kName, and "time". Sizes are bytes.
// Work that a crash cut short is done again, so an event may come twice; the first counts.
namespace jobhook::record {

inline constexpr int kFormat = 1;
inline constexpr std::string_view kExternStep = "extern";

// The scheduler or CI system whose job this is, with its own ids.
struct Launcher {
  std::string system;
  std::string job;
  std::optional<std::string> step;
  std::optional<std::string> name;
  std::optional<std::string> account;
  std::optional<std::string> partition;
  std::optional<std::string> alias;  // For a member of a job array, such as "7_1".
  std::optional<std::string> cluster;
  std::optional<uint64_t> restarts;  // How often it had been requeued.
  std::optional<uint64_t> mebibytes_per_cpu;

  [[nodiscard]] std::optional<uint64_t> array_index() const {
    return alias ? sys::to_number<uint64_t>(alias->substr(alias->find('_') + 1)) : std::nullopt;
  }
};

// Only a job has the further members, and only where they are known.
template <std::same_as<Json> J>
void to_json(J& json, const Launcher& launcher) {
  json = {{"system", launcher.system}, {"job", launcher.job}, {"step", launcher.step}};
  for (const auto& [key, value] : {std::pair{"name", launcher.name},
                                   {"account", launcher.account},
                                   {"partition", launcher.partition},
                                   {"alias", launcher.alias},
                                   {"cluster", launcher.cluster}}) {
    if (value) json[key] = *value;
  }
  for (const auto& [key, value] : {std::pair{"restarts", launcher.restarts},
                                   {"array_index", launcher.array_index()},
                                   {"mebibytes_per_cpu", launcher.mebibytes_per_cpu}}) {
    if (value) json[key] = *value;
  }
}
template <std::same_as<Json> J>
void from_json(const J& json, Launcher& launcher) {
  const sys::JsonReader field{json};
  JOBHOOK_FIELDS(launcher, system, job, step, name, account, partition, alias, cluster, restarts,
                 mebibytes_per_cpu)
}

struct NamedProcess {
  pid_t pid = 0;
  std::string name;
};
JOBHOOK_JSON(NamedProcess, pid, name)

struct Unkillable : NamedProcess {
  std::string state;  // As ps shows it.
};
JOBHOOK_JSON(Unkillable, pid, name, state)

// The flag that sets each limit, by the limit's key. Empty if annotations set them.
using Flags = std::map<std::string, std::string>;

struct JobStart {
  static constexpr const char* kName = "job_start";
  int format = kFormat;
  std::string job;
  std::string run;
  uid_t uid = 0;
  std::string host;
  Limits limits;
  std::optional<Launcher> launcher;
  bool notes_escapes = false;              // Otherwise a record with no escape proves nothing.
  std::optional<uint64_t> allocated_cpus;  // What the scheduler gave its job on this host.
  Limits caps;                             // The most that the settings allow.
  std::optional<Flags> flags;
  std::optional<uint64_t> allocated_memory;
  bool fits = false;
};
JOBHOOK_JSON(JobStart, fits, allocated_memory, format, job, run, uid, host, limits, launcher, notes_escapes,
             allocated_cpus, caps, flags)

struct StepStart {
  static constexpr const char* kName = "step_start";
  std::string step;
  Limits limits;
  std::optional<Launcher> launcher;
  Limits caps;
  std::optional<Flags> flags;
  bool is_renewed = false;  // It had no task left, and takes these limits in place of those that it had.
};
JOBHOOK_JSON(StepStart, is_renewed, step, limits, launcher, caps, flags)

// Each is null where the engine does not let it be known.
struct TaskNames {
  std::optional<std::string> name;
  std::optional<std::string> image;
  std::optional<std::string> pod;
  std::optional<std::vector<std::string>> argv;
};

struct TaskName {
  std::string step;
  int task = 0;

  auto operator<=>(const TaskName&) const = default;
};
JOBHOOK_JSON(TaskName, step, task)

// The part of a run that one command answers for.
struct Scope {
  enum class Reach {
    kBeneath,              // The command, and the tasks that were started beneath it.
    kBeneathAndUnclaimed,  // Also those that have no parent, and are no owners.
    kJob,
  };
  TaskName command;
  Reach reach = Reach::kJob;
};

// The command whose figures include a task's, because it has the task's processes in its cgroup or reaps
// them.
struct CountedIn {
  std::string step;
  int task = 0;
  bool memory = false;
  bool cpu = false;
  bool io = false;
};
JOBHOOK_JSON(CountedIn, step, task, memory, cpu, io)

// Said of the task that stands for all of a scheduler's step on one host.
struct Watched {
  std::optional<uint64_t> hosts;        // How many the step has.
  std::optional<std::string> asked_by;  // The run of the `jobhook run` beneath which it was asked for.
};
JOBHOOK_JSON(Watched, hosts, asked_by)

// Of a task that has waited for room before it started.
struct StartWait {
  double seconds = 0;
  uint64_t need = 0;  // A job.memory under which it would not have. 0 if it waited for its step's room.
  bool is_cut_short = false;  // It started without, since its engine would have given up.
};
JOBHOOK_JSON(StartWait, seconds, need, is_cut_short)

struct TaskStart : TaskNames {
  static constexpr const char* kName = "task_start";
  std::string step;
  int task = 0;
  std::optional<std::string> container;  // Its id, or
  std::optional<std::string> command;    // the program of a host task.
  std::optional<std::string> rank;
  pid_t pid = 0;
  // "kernel", "sampled" or "none", for "memory" and for each other cgroup limit that is set.
  std::map<std::string, std::string> enforcement;
  // Any of "cgroup", "pid-namespace", "mount-namespace", "gid" and "process-tree".
  std::vector<std::string> tracking;
  std::optional<TaskName> parent;        // The command that it was started beneath.
  std::optional<bool> is_owner;          // The job goes on for as long as any such task does.
  std::optional<bool> is_nested;         // It is a command beneath another of the job's.
  std::optional<uint64_t> memory_limit;  // What its engine has given it.
  std::optional<CountedIn> counted_in;
  Limits limits;  // Its own: task.memory and task.time.
  std::optional<Watched> watched;
  std::optional<std::string> within;  // The scheduler's step whose cgroup it is in.
  std::optional<StartWait> wait;
};
JOBHOOK_JSON(TaskStart, parent, counted_in, step, task, container, command, rank, pid, enforcement, tracking,
             name, image, pod, argv, is_owner, is_nested, memory_limit, limits, watched, within, wait)

struct Adopt {
  static constexpr const char* kName = "adopt";
  std::vector<NamedProcess> processes;
};
JOBHOOK_JSON(Adopt, processes)

// Whose memory limit was reached.
enum class LimitLevel { kOutside, kUser, kJob, kStep, kTask, kContainer };
NLOHMANN_JSON_SERIALIZE_ENUM(LimitLevel, {{LimitLevel::kOutside, "outside"},
                                          {LimitLevel::kUser, "user"},
                                          {LimitLevel::kJob, "job"},
                                          {LimitLevel::kStep, "step"},
                                          {LimitLevel::kTask, "task"},
                                          {LimitLevel::kContainer, "container"}})

enum class Killer { kKernel, kJobhook };
NLOHMANN_JSON_SERIALIZE_ENUM(Killer, {{Killer::kKernel, "kernel"}, {Killer::kJobhook, "jobhook"}})

// As a record spells it.
template <typename Enum>
std::string name_of(Enum value) {
  return Json(value).get<std::string>();
}

// Every line is a kill of its own, unless jobhook and the kernel both name one pid.
struct OomKill {
  static constexpr const char* kName = "oom_kill";
  std::string step;
  std::optional<int> task;  // None in the extern step.
  std::optional<LimitLevel> limit_level;
  std::optional<uint64_t> limit;
  std::optional<pid_t> pid;
  std::optional<std::string> name;
  Killer killed_by = Killer::kKernel;
  std::map<std::string, uint64_t> held;  // What the largest steps used just before, without cache.
  std::optional<std::vector<std::string>> argv;
  std::optional<uint64_t> memory;  // The victim's.
  // It was read before memory ran out, so the victim may have had more.
  std::optional<bool> memory_is_sampled;
  std::optional<std::vector<Process>> others;  // The largest that shared the limit.
  // What was under the limit and is no one process's: tmpfs files and shared memory, and the kernel's own.
  std::optional<uint64_t> shared_memory;
  std::optional<uint64_t> kernel_memory;
  std::optional<std::string> role;  // The victim's.
};
JOBHOOK_JSON(OomKill, step, task, limit_level, limit, pid, name, killed_by, held, argv, memory,
             memory_is_sampled, others, shared_memory, kernel_memory, role)

// A new memory limit for a step or, with none named, the job.
struct Update {
  static constexpr const char* kName = "update";
  std::optional<std::string> step;
  uint64_t memory = 0;
};
JOBHOOK_JSON(Update, step, memory)

struct SegmentMade {
  static constexpr const char* kName = "segment";
  std::string name;
  uint64_t size = 0;
  std::string backend;
};
JOBHOOK_JSON(SegmentMade, name, size, backend)

// The figures so far of a task, of a step or, with neither named, of the job.
// A step's or job's event has only what its tasks' figures can't give: peaks, limit hits and pressure.
// The extern step, which has no tasks, has all.
struct UsageSoFar {
  static constexpr const char* kName = "usage";
  std::optional<std::string> step;
  std::optional<int> task;
  Usage usage;
};
JOBHOOK_JSON(UsageSoFar, step, task, usage)

// A stretch of one task's, or the extern step's, use over time. Each point is
// [ms since `since`, the most KiB used without cache since the last point, CPU ms so far].
struct Samples {
  static constexpr const char* kName = "samples";
  std::string step;
  std::optional<int> task;
  std::string since;
  std::vector<std::array<uint64_t, 3>> points;
};
JOBHOOK_JSON(Samples, step, task, since, points)

// The largest and the busiest that a task, or the extern step, has had. Unlike most events, the last counts.
struct Processes {
  static constexpr const char* kName = "processes";
  std::string step;
  std::optional<int> task;
  std::vector<Process> processes;
};
JOBHOOK_JSON(Processes, step, task, processes)

// How a task's processes have waited for room. A task has one for each watcher that saw it to the end.
struct Waits {
  static constexpr const char* kName = "waits";
  // From and to, in ms since `since`, and the most that waited at once.
  using Stretch = std::array<uint64_t, 3>;
  std::string step;
  std::optional<int> task;
  std::string since;
  std::vector<Stretch> stretches;  // Of very many, the nearest are joined.
  double seconds = 0;
  uint64_t count = 0;
  std::optional<std::string> program;  // Of most of them.
  uint64_t not_held = 0;
  bool has_guessed = false;  // Some had no history.
  // In the whole job: the most that waited at once, the most that waited or worked, and what all else took.
  uint64_t most_waiting = 0;
  uint64_t most_at_once = 0;
  uint64_t besides = 0;
  std::vector<uint64_t> largest;  // What a later run would expect of that many of this task's.
};
JOBHOOK_JSON(Waits, step, task, since, stretches, seconds, count, program, not_held, has_guessed,
             most_waiting, most_at_once, besides, largest)

// Each command's peak in this run and those before it. See history.h.
struct History {
  static constexpr const char* kName = "history";
  std::string peaks;
};
JOBHOOK_JSON(History, peaks)

// What a task was doing just before a timeout or a cancellation signalled it.
struct BeforeStop {
  static constexpr const char* kName = "before_stop";
  std::string step;
  std::optional<int> task;
  std::vector<StoppedProcess> processes;  // Each is followed by its descendants.
  double idle_seconds = 0;                // Since it last did any work to speak of.
  double quiet_seconds = 0;               // The same but for short bursts.
};
JOBHOOK_JSON(BeforeStop, step, task, processes, idle_seconds, quiet_seconds)

// A signal that `job.warn` or `step.warn` asked for.
struct WarningSent {
  static constexpr const char* kName = "warning";
  std::optional<std::string> step;
  std::string signal;  // Such as "USR1".
  std::string cause;   // "time" or "memory".
};
JOBHOOK_JSON(WarningSent, step, signal, cause)

// Work that the job started and could not hold.
struct Escape {
  static constexpr const char* kName = "escape";
  std::string what;
  std::string why;               // With the remedy.
  std::optional<TaskName> from;  // The command that started it.
  // For those that a check can be told to ignore.
  static constexpr const char* kBuild = "build";
  static constexpr const char* kExec = "exec";
  static constexpr const char* kSrun = "srun";
  std::optional<std::string> kind;
};
JOBHOOK_JSON(Escape, what, why, from, kind)

// Why jobhook stops a job or a step, or that a signal to `jobhook run`, or the scheduler, has ended a task.
enum class StopReason { kEnd, kKill, kOwner, kTimeout, kOutOfMemory, kSignal, kScheduler };
NLOHMANN_JSON_SERIALIZE_ENUM(StopReason, {{StopReason::kEnd, "end"},
                                          {StopReason::kKill, "kill"},
                                          {StopReason::kOwner, "owner"},
                                          {StopReason::kTimeout, "timeout"},
                                          {StopReason::kOutOfMemory, "out-of-memory"},
                                          {StopReason::kSignal, "signal"},
                                          {StopReason::kScheduler, "scheduler"}})

// A timeout always makes the outcome; any other reason only if a task has it as `stopped_by`.
struct Stop {
  static constexpr const char* kName = "stop";
  std::optional<std::string> step;
  StopReason reason = StopReason::kEnd;
};
JOBHOOK_JSON(Stop, step, reason)

struct LeftFile {
  std::string name;
  uint64_t size = 0;
};
JOBHOOK_JSON(LeftFile, name, size)

// Also ends the extern step, with no task and no exit code.
struct TaskEnd {
  static constexpr const char* kName = "task_end";
  std::string step;
  std::optional<int> task;
  std::optional<int> exit_code;
  std::optional<StopReason> stopped_by;
  bool lost = false;  // Nobody saw it end.
  bool oom_kills_complete = true;
  bool leftovers_complete = true;
  uint64_t leftover_count = 0;  // The list stops at 1,000.
  std::vector<NamedProcess> leftovers;
  std::vector<Unkillable> unkillable;
  // The most that processes which hide their mappings may have used on top of the figures.
  std::optional<uint64_t> uncounted_memory;
  Usage usage;
  // Where they were last seen: its engine's memory limit, and the tightest that its programs saw.
  std::optional<uint64_t> memory_limit;
  std::optional<uint64_t> visible_memory_limit;
  // For a nested command: the CPU time and I/O that go up through its `jobhook run`, unless that has gone.
  // They include all else that its watcher has reaped.
  std::optional<Usage> handed_on;
  // The largest files that a command is known to have left in the host's /dev/shm.
  std::vector<LeftFile> left_in_shm;
};
JOBHOOK_JSON(TaskEnd, left_in_shm, handed_on, step, task, exit_code, stopped_by, lost, oom_kills_complete,
             leftovers_complete, leftover_count, leftovers, unkillable, uncounted_memory, usage, memory_limit,
             visible_memory_limit)

// A count that the back end can't give is null.
struct TraceCounts {
  std::string path;  // A CTF directory.
  std::optional<uint64_t> events_written;
  std::optional<uint64_t> events_lost;
  uint64_t bytes = 0;
  std::optional<std::string> problem;
};

struct TraceSnapshot : TraceCounts {
  std::string reason;  // "out-of-memory", "timeout" or "request".
  std::string time;
};
JOBHOOK_JSON(TraceSnapshot, path, events_written, events_lost, bytes, problem, reason, time)

// The kernel trace so far. Unlike most events, the last counts.
struct Trace : TraceCounts {
  static constexpr const char* kName = "trace";
  std::string backend;
  std::vector<TraceSnapshot> snapshots;
};
JOBHOOK_JSON(Trace, path, events_written, events_lost, bytes, problem, backend, snapshots)

struct JobEnd {
  static constexpr const char* kName = "job_end";
  bool lost = false;     // The machine restarted while it ran.
  bool complete = true;  // False if an event could not be written.
  Usage usage;
  // Of the scheduler's whole job on this host, with its script and the engine's client. Without cache.
  std::optional<uint64_t> allocation_peak;
};
JOBHOOK_JSON(JobEnd, lost, complete, usage, allocation_peak)

}  // namespace jobhook::record
