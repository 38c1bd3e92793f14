// What jobhook and a trace module say to each other. They share no C++ runtime, so it crosses as JSON.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/sys/error.h"
#include "lib/sys/json.h"

// Takes a ModuleRequest and gives an Answer, which lasts until the next call. A module holds one session.
extern "C" [[gnu::visibility("default")]] const char* jobhook_trace_call(const char* request);

namespace jobhook::trace {

inline constexpr const char* kDefaultChannel = "default";
inline constexpr const char* kFlightChannel = "flight";

// What is fixed for as long as a job is traced.
struct SessionOptions {
  std::string name;       // Of the run: unique on this host, and safe as a file's name.
  std::string directory;  // For the trace and its snapshots. It exists, and is private.
  uint64_t size_cap = 0;
};
JOBHOOK_JSON(SessionOptions, name, directory, size_cap)

// Some of a job's processes. Each back end uses the part that it can select by.
struct Scope {
  std::string step;
  std::string cgroup;          // A directory of the hierarchy that perf events follow.
  pid_t init = 0;              // The first process of a pid namespace,
  uint64_t pid_namespace = 0;  // and that namespace's inode.
};
JOBHOOK_JSON(Scope, step, cgroup, init, pid_namespace)

struct Channel {
  std::string name;
  uint64_t buffer = 0;  // Bytes for each CPU: a power of two.
  bool overwrite = false;
  bool enabled = true;
  std::vector<std::string> events;    // As system:name, sorted.
  std::vector<std::string> contexts;  // Of "pid", "tid", "procname" and "step", in that order.
};
JOBHOOK_JSON(Channel, name, buffer, overwrite, enabled, events, contexts)

// A count that the back end can't give is empty.
struct Counts {
  std::optional<uint64_t> events_written;
  std::optional<uint64_t> events_lost;
  uint64_t bytes = 0;
  std::optional<std::string> problem;  // Why more may be missing than `events_lost` says.
};

struct SnapshotFile : Counts {
  std::string path;
  std::string reason;
  std::string time;
};
JOBHOOK_JSON(SnapshotFile, events_written, events_lost, bytes, problem, path, reason, time)

struct Status : Counts {
  std::string path;
  bool active = false;
  std::vector<Channel> channels;
  std::vector<SnapshotFile> snapshots;
};
JOBHOOK_JSON(Status, events_written, events_lost, bytes, problem, path, active, channels, snapshots)

struct Calibration {
  std::string event;
  uint64_t events = 0;
  double untraced_nanoseconds = 0;  // For one system call.
  double traced_nanoseconds = 0;
};
JOBHOOK_JSON(Calibration, event, events, untraced_nanoseconds, traced_nanoseconds)

enum class Operation {
  // These need no session.
  kList,   // The events that `words` select, or all.
  kCheck,  // Refuses unless this process could trace `words`.
  kCalibrate,
  kRecover,  // Makes what a dead session has left readable.
  // These make up a session's life.
  kOpen,
  kJoin,  // Follows the `scopes`, and records what their task names in `words` and `flight_words`.
  kMakeChannel,
  kEnable,  // The events that `words` select or, with none, the channel.
  kDisable,
  kAddContexts,
  kStart,
  kStop,
  kDrain,  // A descriptor is readable.
  kTick,   // About once a second.
  kFlush,
  kCount,
  kSnapshot,
  kClose,
};

struct ModuleRequest {
  Operation operation = Operation::kTick;
  SessionOptions session;
  std::vector<Scope> scopes;
  std::optional<std::string> channel;
  std::vector<std::string> words;
  std::vector<std::string> flight_words;
  std::optional<uint64_t> buffer;
  bool overwrite = false;
  bool is_trial = false;              // Only checks it, as a new session would.
  std::optional<std::string> reason;  // Of a snapshot that no person asked for.
};
void json_fields(auto& field, ModuleRequest& request) {
  JOBHOOK_FIELDS(request, operation, scopes, channel, words, flight_words, buffer, overwrite, is_trial,
                 reason)
  field("terms", request.session);  // A watcher of an earlier release may load this module.
}

struct Answer {
  std::optional<std::string> error;
  bool is_refusal = false;
  Status status;
  std::vector<int> descriptors;  // To poll.
  std::map<std::string, std::string> versions;
  std::vector<std::string> events;
  Calibration calibration;
};
JOBHOOK_JSON(Answer, error, is_refusal, status, descriptors, versions, events, calibration)

inline Answer answer_for(const std::exception& failure) {
  return {.error = failure.what(), .is_refusal = dynamic_cast<const sys::Refusal*>(&failure) != nullptr};
}

}  // namespace jobhook::trace
