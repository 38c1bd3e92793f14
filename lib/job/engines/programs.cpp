#include "lib/job/engines/programs.h"

#include <algorithm>
#include <array>
#include <string>

#include "lib/oci/spec.h"
#include "lib/process/namespace.h"
#include "lib/process/tree.h"
#include "lib/sys/child.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {

namespace {

// Any program can have an engine's name, so each must also have what only its engine gives it.
bool is_engines_helper(const process::Stat& stat) {
  struct Helper {
    std::string_view names;
    std::string_view arguments;  // Each is a part of some argument.
  };
  constexpr auto kHelpers = std::to_array<Helper>({
      {"slirp4netns", "-r tap0"},
      {"pasta pasta.avx2 passt passt.avx2", "--config-net --netns"},
      {"fuse-overlayfs", "lowerdir="},
      {"aardvark-dns", "--config run"},
      {"catatonit", "-P"},
      {"containerd-shim", "-namespace -id"},
      {"conmon", "-c -r -b"},
  });
  if (stat.name.starts_with("rootlessport"))
    return sys::contains(sys::read_link(process::proc_path(stat.pid, "exe")), "podman/");
  const auto* helper = std::ranges::find_if(kHelpers, [&](const Helper& known) {
    return sys::contains(known.names, stat.name) && sys::has(sys::split(known.names), stat.name);
  });
  if (helper == kHelpers.end()) return false;
  const auto arguments = process::read_arguments(stat.pid);
  // One that is exiting no longer has any.
  return stat.is_exiting() || std::ranges::all_of(sys::split(helper->arguments), [&](std::string_view part) {
           return !arguments.empty() &&
                  std::any_of(arguments.begin() + 1, arguments.end(),
                              [&](const std::string& argument) { return sys::contains(argument, part); });
         });
}

}  // namespace

Traits traits_of(const process::Stat& stat) {
  const std::string& name = stat.name;
  // These are forks that took a name, which a program that has it from its file is not.
  constexpr std::array kForks{kWatcherName, kTracerName,      kJoinerName,   kServerName,
                              kWitnessName, sys::kWriterName, "podman pause"};
  if (stat.has_not_executed() && sys::has(kForks, name))
    return {
        .is_infrastructure = true, .is_helper = name != "podman pause", .is_watcher = name == kWatcherName};
  if (is_engines_helper(stat)) {
    const bool is_conmon = name == "conmon";
    return {.is_infrastructure = true,
            .is_daemon = is_conmon || name == "containerd-shim",
            .works_after_exit = is_conmon,
            .reaps_only_init = is_conmon};
  }
  // When its container has exited, conmon becomes `podman ... container cleanup ID`.
  if (name.starts_with("podman") || name == "exe") {
    const auto arguments = process::read_arguments(stat.pid);
    constexpr std::array kCleanup{"container", "cleanup"};
    if (std::search(arguments.begin(), arguments.end(), kCleanup.begin(), kCleanup.end()) != arguments.end())
      return {.is_infrastructure = true, .works_after_exit = true, .is_cleanup = true};
  }
  return {.works_after_exit = name == "podman",
          .relays_signals = name == "podman" || is_dockers_client(stat),
          .reaps_only_init = name == "crun" || name == "runc",
          .waits_for_hooks = name == "crun"};
}

bool is_infrastructure(const process::Stat& stat, pid_t reaper, pid_t command) {
  if (stat.pid == command) return false;
  if (traits_of(stat).is_infrastructure) return true;
  // The walk stops at jobhook's own ancestors too: it may itself run beneath a conmon.
  for (pid_t next = stat.parent; next != reaper && next != command;) {
    const auto parent = process::read_stat(next);
    if (!parent || process::is_untouchable(*parent) || parent->start_time > stat.start_time) break;
    if (traits_of(*parent).is_infrastructure) return true;
    next = parent->parent;
  }
  return false;
}

bool is_jobhook(const process::Stat& stat) {
  if (stat.name != "jobhook") return false;
  const std::string program = sys::read_link(process::proc_path(stat.pid, "exe"));
  if (!program.empty()) return program == sys::read_link("/proc/self/exe");
  // One that has begun to exit since `stat` was read has no program any more.
  const auto now = process::read_stat(stat.pid);
  return !now || now->is_exiting();
}

bool is_starting_another(const process::Stat& stat) {
  // crun runs a copy of itself from a descriptor, and then has that number for a name.
  const auto is_runtime = [](const process::Stat& each) {
    return each.name.starts_with("runc") || sys::contains(each.name, "crun") ||
           sys::to_number<int>(each.name);
  };
  if (is_runtime(stat) || stat.name == "systemd-run" || stat.name == "jobhook-runtime") return true;
  // A hook that runs inside the container is the child of its first process.
  const auto parent = process::read_stat(stat.parent);
  return parent && parent->has_not_executed() && is_runtime(*parent);
}

bool is_podmans_command(pid_t pid) {
  const auto stat = process::read_stat(pid);
  if (!stat || stat->name != "podman") return false;
  const auto arguments = process::read_arguments(pid);
  return !arguments.empty() && !(sys::has(arguments, "system") && sys::has(arguments, "service"));
}

bool is_dockers_client(const process::Stat& stat) {
  return sys::is_among(stat.name, "docker docker-compose docker-buildx");
}

bool asks_for_service(const process::Stat& stat) {
  if (stat.name != "systemd-run") return false;
  const auto arguments = process::read_arguments(stat.pid);
  const auto parent = process::read_stat(stat.parent);
  // podman has it time a container's health checks.
  return !arguments.empty() && !(parent && parent->name.starts_with("podman")) &&
         std::ranges::none_of(arguments, [](const std::string& word) {
           return sys::is_among(word, "--scope --version --help -h");
         });
}

std::optional<MonitoredContainer> monitored_container(const process::Stat& monitor,
                                                      const process::Stat& child) {
  const auto mounts = [](const process::Stat& stat) {
    return process::namespace_inode(process::proc_path(stat.pid, "ns/mnt"));
  };
  // The runtime and the clean-up command are in the monitor's mount namespace. Another user's can't be read.
  if (child.is_exiting() || child.has_not_executed() || is_starting_another(child) ||
      child.name.starts_with("podman") || (mounts(monitor) && mounts(monitor) == mounts(child)))
    return std::nullopt;
  const auto arguments = process::read_arguments(monitor.pid);
  const std::string id = sys::option_value(arguments, "-c");
  if (!oci::is_unique_id(id)) return std::nullopt;
  return MonitoredContainer{id, sys::option_value(arguments, "-n"),
                            sys::has(arguments, "--exec-process-spec")};
}

}  // namespace jobhook::job
