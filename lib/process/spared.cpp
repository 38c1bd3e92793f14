#include "lib/process/spared.h"

#include <unistd.h>

#include <array>

#include "lib/process/tree.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

bool is_pause(const Stat& stat) {
  if (stat.name == "podman pause") return true;
  if (stat.name != "catatonit") return false;
  return sys::has(read_arguments(stat.pid), "-P");
}

// When its container has exited, conmon becomes `podman ... container cleanup ID`.
bool is_cleanup(const Stat& stat) {
  if (!stat.name.starts_with("podman") && stat.name != "exe") return false;
  const auto arguments = read_arguments(stat.pid);
  const auto words = {"container", "cleanup"};
  return std::search(arguments.begin(), arguments.end(), words.begin(), words.end()) != arguments.end();
}

bool keeps_others(const Stat& stat) {
  return stat.name == kWatcherName || stat.name == kTracerName || stat.name == "containerd-shim" ||
         minds_container(stat);
}

bool serves_containers(const Stat& stat) {
  constexpr std::array kHelpers{"slirp4netns",     "pasta",          "pasta.avx2",  "rootlessport",
                                "rootlessport-ch", "fuse-overlayfs", "aardvark-dns"};
  return sys::has(kHelpers, stat.name) || is_pause(stat);
}

}  // namespace

bool is_untouchable(const Stat& stat) {
  return stat.pid <= 1 || stat.pid == ::getpid() || stat.is_kernel_thread() ||
         std::ranges::any_of(own_ancestors(), [&](const Stat& ancestor) {
           return ancestor.pid == stat.pid && ancestor.start_time == stat.start_time;
         });
}

bool is_conmon(const Stat& stat) {
  // One that is exiting no longer has arguments.
  return stat.name == "conmon" && (stat.is_exiting() || sys::has(read_arguments(stat.pid), "--api-version"));
}

bool minds_container(const Stat& stat) { return is_conmon(stat) || is_cleanup(stat); }

bool is_infrastructure(const Stat& stat, pid_t reaper) {
  if (serves_containers(stat) || keeps_others(stat)) return true;
  // The walk stops at jobhook's own ancestors too: it may itself run beneath a conmon.
  for (pid_t next = stat.parent; next != reaper;) {
    const auto parent = read_stat(next);
    if (!parent || is_untouchable(*parent) || parent->start_time > stat.start_time) break;
    if (keeps_others(*parent) || serves_containers(*parent)) return true;
    next = parent->parent;
  }
  return false;
}

}  // namespace jobhook::process
