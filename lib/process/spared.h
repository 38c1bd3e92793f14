#pragma once

#include "lib/process/stat.h"

namespace jobhook::process {

inline constexpr std::string_view kWatcherName = "jobhook-watch";

// The first process, a kernel thread, or jobhook itself or one of its ancestors: never any job's.
bool is_untouchable(const Stat& stat);

// What a container engine or jobhook leaves running on purpose: conmon and all beneath it, podman's pause
// process, containerd's shims, and watchers. They are known by name, so ask only about host processes:
// a container could take such a name to escape.
bool is_infrastructure(const Stat& stat);

bool is_conmon(const Stat& stat);

}  // namespace jobhook::process
