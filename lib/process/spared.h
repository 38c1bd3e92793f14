#pragma once

#include "lib/process/stat.h"

namespace jobhook::process {

inline constexpr std::string_view kWatcherName = "jobhook-watch";
inline constexpr std::string_view kTracerName = "jobhook-trace";

// The first process, a kernel thread, or jobhook itself or one of its ancestors: never any job's.
bool is_untouchable(const Stat& stat);

// What a container engine or jobhook leaves running on purpose: conmon, containerd's shims and watchers, with
// all beneath them, and podman's pause process and network and storage helpers. They are known by name, so
// ask only about host processes: a container could take such a name to escape. `reaper` and those above it
// don't count.
bool is_infrastructure(const Stat& stat, pid_t reaper);

bool is_conmon(const Stat& stat);
// conmon, or the cleanup command that it turns into.
bool minds_container(const Stat& stat);

}  // namespace jobhook::process
