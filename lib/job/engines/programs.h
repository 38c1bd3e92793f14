#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/job/model/helpers.h"
#include "lib/process/stat.h"

namespace jobhook::job {

// What one of an engine's, a runtime's or jobhook's own processes does.
struct Traits {
  bool is_infrastructure = false;  // It is left running on purpose, with all beneath it.
  bool is_helper = false;          // One of jobhook's forks.
  bool is_watcher = false;
  bool is_daemon = false;         // Its environment is that of whoever happened to start it.
  bool works_after_exit = false;  // It has work to do once its container has stopped.
  bool is_cleanup = false;        // It does that work, and restarts the container if its policy says so.
  bool relays_signals = false;    // To the container that it is attached to.
  bool reaps_only_init = false;
  bool waits_for_hooks = false;  // For all that they leave running.
};
Traits traits_of(const process::Stat& stat);

// Whether it, or one of its ancestors beneath `reaper`, is infrastructure; the task's own `command` never is.
// Ask only about host processes: a container could imitate an engine's to escape.
bool is_infrastructure(const process::Stat& stat, pid_t reaper, pid_t command = 0);

// Whether it runs this program, as a `jobhook run` beneath another does.
bool is_jobhook(const process::Stat& stat);

// Whether it is a runtime's, or systemd-run, and has yet to become the program that it was asked for.
bool is_starting_another(const process::Stat& stat);

// Whether it is podman, doing one command's work and not serving its API.
bool is_podmans_command(pid_t pid);
bool is_dockers_client(const process::Stat& stat);
// Whether it is systemd-run, and will have systemd start its command.
bool asks_for_service(const process::Stat& stat);

inline bool is_monitors_name(std::string_view name) { return name == "conmon"; }
struct MonitoredContainer {
  std::string id;
  std::string name;
  bool is_exec = false;  // The monitor is only that of a command in it.
};
// Nothing unless `child` is a container's process that runs its program, so that the hooks have been called.
std::optional<MonitoredContainer> monitored_container(const process::Stat& monitor,
                                                      const process::Stat& child);

}  // namespace jobhook::job
