#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/config/warnings.h"
#include "lib/limits/limits.h"
#include "lib/sys/json.h"

namespace jobhook::config {

inline constexpr std::string_view kPrefix = "io.jobhook.";
// What the filter hands on to prestart.
inline constexpr const char* kReservation = "io.jobhook.reservation";

// Annotations without the prefix: {"job.memory": "4G"}.
using Keys = std::map<std::string, std::string>;

enum class OnOom { kContinue, kKillStep, kKillJob };
NLOHMANN_JSON_SERIALIZE_ENUM(OnOom, {{OnOom::kContinue, "continue"},
                                     {OnOom::kKillStep, "kill-step"},
                                     {OnOom::kKillJob, "kill-job"}})

struct Segment {
  std::string name;
  uint64_t size = 0;
  std::string backend = "posix";  // Or "hugetlb", "sysv" or "auto".
  bool operator==(const Segment&) const = default;
};
JOBHOOK_JSON(Segment, name, size, backend)

// Sets of events, or tracepoints: those to keep, and those for the flight recorder.
struct TraceRequest {
  std::vector<std::string> events;
  std::vector<std::string> flight;

  [[nodiscard]] bool empty() const { return events.empty() && flight.empty(); }
};
JOBHOOK_JSON(TraceRequest, events, flight)

// What one container or command asks for.
struct Request {
  std::optional<std::string> job;
  std::optional<std::string> step;
  std::optional<std::string> rank;
  Limits job_limits;
  Limits step_limits;
  Limits task_limits;
  std::optional<double> memory_share;  // job.memory as a percentage, in place of a size.
  std::vector<Warning> job_warnings;
  std::vector<Warning> step_warnings;
  std::vector<std::string> daemons;
  std::optional<OnOom> on_oom;
  std::optional<bool> shares_ipc;
  std::optional<bool> fits;
  std::vector<Segment> segments;
  std::vector<pid_t> extern_pids;
  TraceRequest trace;
  std::optional<std::string> reservation;
  // On a command line: the flag for each limit, by its key, so that advice can be spelled the same way.
  std::map<std::string, std::string> job_flags;
  std::map<std::string, std::string> step_flags;
};

// Picks jobhook's annotations out of a container's.
Keys own_keys(const std::map<std::string, std::string>& annotations);

// Puts the keys `container.NAME.KEY` of one of a pod's containers in the place of the pod's own, and drops
// the others'. Refuses a bad one, whichever container it is for.
Keys keys_for_container(Keys keys, std::string_view name);

// The keys that users may give, with "segment.NAME" for all segments.
std::vector<std::string> known_keys();

// Refuses an unknown key or a bad value.
Request parse_request(const Keys& keys);

// A job's or step's name as it is stored. Refuses one that is empty or too long.
std::string parse_name(std::string_view text, std::string_view subject);

Segment parse_segment(std::string_view name, std::string_view value);
// Only splits them: what the words name depends on the kernel.
std::vector<std::string> parse_trace_words(std::string_view value, std::string_view subject);

}  // namespace jobhook::config
