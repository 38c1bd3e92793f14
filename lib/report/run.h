#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/record/event.h"
#include "lib/sys/clock.h"

// One run of a job, as its record tells it.
namespace jobhook::report {

// How far apart hosts' clocks may be.
inline constexpr std::chrono::minutes kClockSkew{5};

// In order of precedence.
enum class Outcome { kTimeout, kOutOfMemory, kCancelled, kLost, kFailed, kUnknown, kCompleted };
inline constexpr auto kOutcomeNames = std::to_array<std::string_view>(
    {"timeout", "out-of-memory", "cancelled", "lost", "failed", "unknown", "completed"});
inline std::string_view name_of(Outcome outcome) { return kOutcomeNames.at(static_cast<size_t>(outcome)); }

struct UsagePoint {
  sys::WallTime time;
  double bytes = 0;        // The most held since the last sample, without cache.
  double cpu_seconds = 0;  // So far.
};

struct TaskRecord {
  // What its end says of the job's outcome.
  enum class Part {
    kWork,    // It decides that.
    kHelper,  // A command has started it. The command decides, but this one's failure may say why.
    kAside,   // Nothing: it was a service, or was tried again, or its command has passed.
  };

  record::TaskStart start;
  std::string host;
  std::optional<sys::WallTime> started_at;
  std::optional<sys::WallTime> ended_at;
  sys::WallTime seen_until;  // Its run's end or, while that runs, now.
  std::optional<record::TaskEnd> end;
  record::Usage usage;
  std::vector<UsagePoint> samples;
  std::optional<std::vector<record::Process>> processes;
  std::optional<record::BeforeStop> before_stop;
  std::vector<record::Waits> waits;
  Part part = Part::kWork;
  bool has_lost_process = false;  // To an OOM kill.

  // "db (postgres:16)", as far as that is known.
  [[nodiscard]] std::optional<std::string> container_title() const;
  [[nodiscard]] bool is_sampled() const;
  [[nodiscard]] std::optional<double> seconds() const;
  [[nodiscard]] std::optional<record::StopReason> stopped_by() const {
    return end ? end->stopped_by : std::nullopt;
  }
  [[nodiscard]] bool was_cancelled() const;
  // Whether it is a command with no other above it. It answers for the tasks that run while it does.
  [[nodiscard]] bool is_top_command() const { return start.command && start.is_nested != true; }
  // Whether it exited, unasked, with a code other than 0, and that matters.
  [[nodiscard]] bool failed() const;
  // The limit that its engine gave it, and the tightest of all that its programs could see.
  [[nodiscard]] std::optional<uint64_t> memory_limit() const;
  [[nodiscard]] std::optional<uint64_t> visible_memory_limit() const;
};

struct LimitChange {
  sys::WallTime time;
  std::optional<uint64_t> before;
};

// What jobs and steps have in common.
struct Level {
  Limits limits;  // After any update.
  std::vector<LimitChange> limit_changes;
  Limits caps;
  std::optional<record::Flags> flags;
  std::optional<record::Launcher> launcher;
  record::Usage usage;
  bool timed_out = false;
  std::optional<double> time_that_ran_out;  // A step may have been given more since.

  // Whether the command line set its limits, so that advice should name flags and not annotations.
  [[nodiscard]] bool has_flags() const { return flags && !flags->empty(); }
};

struct Step : Level {
  std::string name;
  std::vector<TaskRecord> tasks;
  std::optional<TaskRecord> adopted;  // The extern step's processes, which are no task.

  // A step's number says less than its container's name, and a name that the user gave says more.
  [[nodiscard]] bool is_numbered() const;
  // "db", and to start a sentence, "Container db" or "Step db".
  [[nodiscard]] std::string title() const;
  [[nodiscard]] std::string subject() const;
  // The task that stands for a scheduler's step, or null.
  [[nodiscard]] const TaskRecord* watched() const;
  // Whether it is the one with whose end the scheduler ends the job.
  [[nodiscard]] bool is_script() const;
  // Those that failed, or were stopped or lost a process at a limit.
  [[nodiscard]] size_t failed_tasks() const;
  // For which any of its tasks ran, on the host where that was longest.
  [[nodiscard]] double seconds() const;
  // Without cache, where that is known.
  [[nodiscard]] std::optional<uint64_t> largest_task_peak() const;
};

struct Kill : record::OomKill {
  sys::WallTime time;
  std::string host;
};

struct SentWarning : record::WarningSent {
  sys::WallTime time;
};

// What the job needed in its last few runs that completed with no limit in their way.
struct EarlierRuns {
  size_t count = 0;
  uint64_t peak = 0;
  uint64_t peak_without_cache = 0;
  double need = 0;  // A limit that would do for all of them.
};

struct RunRecord : Level {
  std::string job;
  std::string id;
  uid_t uid = 0;
  std::string host;
  sys::WallTime started_at;
  sys::WallTime last_event_at;
  std::optional<sys::WallTime> ended_at;
  bool lost = false;
  std::vector<Step> steps;
  std::vector<Kill> oom_kills;
  std::vector<SentWarning> sent_warnings;
  std::vector<record::Escape> escapes;
  bool notes_escapes = false;
  std::optional<uint64_t> allocation_peak;
  std::optional<uint64_t> allocated_cpus;
  std::optional<uint64_t> allocated_memory;
  std::optional<std::string> unseen;  // Says what of the scheduler's job no record has.
  bool is_array = false;              // Its parts are the members of a job array.
  bool fits = false;
  std::optional<std::string> history;
  EarlierRuns earlier;
  std::vector<record::SegmentMade> segments;
  std::vector<record::NamedProcess> adopted;
  std::optional<record::Trace> trace;  // Of a merged run, the first traced host's.
  std::vector<std::string> warnings;   // Each tells of events that the record lacks.
  std::vector<RunRecord> parts;        // Empty unless it is merged from several hosts.

  [[nodiscard]] std::span<const RunRecord> hosts() const {
    return parts.empty() ? std::span{this, 1} : parts;
  }
  [[nodiscard]] bool is_under_slurm() const { return launcher && launcher->system == "slurm"; }
  [[nodiscard]] std::vector<const TaskRecord*> tasks() const;
  [[nodiscard]] std::optional<Outcome> outcome() const;
  [[nodiscard]] bool oom_kills_complete() const;
  [[nodiscard]] uint64_t leftover_count() const;
  // Its memory limit or, if every task has a limit beneath that, the most that those came to at once.
  [[nodiscard]] std::optional<uint64_t> memory_asked() const;
  // Until its end or, while it runs, until now.
  [[nodiscard]] double seconds() const;
  // job.cpus or the scheduler's, whichever is fewer, and the share of their time that it used.
  [[nodiscard]] std::optional<double> cpus() const;
  [[nodiscard]] std::optional<double> cpu_efficiency() const;
  // For a sentence. With one host, there is no need to say which.
  [[nodiscard]] std::string on_host(const std::string& name) const {
    return parts.empty() ? "" : (is_array ? " of member " : " on ") + name;
  }
};

// Whether the work has succeeded, and every kill was in a task that it had started, as when that is tried
// again.
bool has_outlived_kills(const RunRecord& run);

// Whether it was task.time that stopped it.
inline bool has_reached_own_time(const TaskRecord& task) {
  return task.stopped_by() == record::StopReason::kTimeout && task.start.limits.time_seconds &&
         task.seconds().value_or(0) + 0.1 >= *task.start.limits.time_seconds;
}

// The highest sum of amounts that come and go. Of two at one time, the one that goes is first.
template <typename Time>
uint64_t highest_sum(std::vector<std::pair<Time, int64_t>> changes) {
  std::ranges::sort(changes);
  int64_t sum = 0;
  int64_t highest = 0;
  for (const auto& [time, change] : changes) highest = std::max(highest, sum += change);
  return highest;
}

// Takes a task into its step's figures, or a step into its job's: the sum of what adds up, the highest peak.
void include(record::Usage& whole, const record::Usage& part);

// One run from those of several hosts, with the id and host of the first. Its figures are sums, except
// throttled time and the time limit.
RunRecord merge(std::vector<RunRecord> parts);

// What is combined in the same way for runs on several hosts, and for runs that follow each other on one.
void include_timeout(Level& whole, const Level& part);
void include_state(RunRecord& whole, const RunRecord& part);

}  // namespace jobhook::report
