#pragma once

namespace jobhook::job {

// The names of the processes that jobhook forks.

inline constexpr const char* kWatcherName = "jobhook-watch";
inline constexpr const char* kTracerName = "jobhook-trace";
inline constexpr const char* kServerName = "jobhook-socket";
inline constexpr const char* kJoinerName = "jobhook-join";
// Not named for jobhook, or `pkill jobhook` would pass for a signal to the whole process group.
inline constexpr const char* kWitnessName = "signal-witness";

}  // namespace jobhook::job
