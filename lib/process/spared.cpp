#include "lib/process/spared.h"

#include <unistd.h>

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

bool keeps_containers(const Stat& stat) {
  return is_conmon(stat) || is_cleanup(stat) || stat.name == "containerd-shim";
}

}  // namespace

bool is_untouchable(const Stat& stat) {
  // Keyed by pid, since a watcher inherits this from the hook that forked it.
  static std::pair<pid_t, std::vector<Stat>> lineage;
  if (const pid_t self = ::getpid(); lineage.first != self) lineage = {self, ancestors(self)};
  return stat.pid <= 1 || stat.pid == lineage.first || stat.is_kernel_thread() ||
         std::ranges::any_of(lineage.second, [&](const Stat& ancestor) {
           return ancestor.pid == stat.pid && ancestor.start_time == stat.start_time;
         });
}

bool is_conmon(const Stat& stat) {
  return stat.name == "conmon" && sys::has(read_arguments(stat.pid), "--api-version");
}

bool is_infrastructure(const Stat& stat) {
  if (stat.name == kWatcherName || is_pause(stat) || keeps_containers(stat)) return true;
  // The walk stops at jobhook's own ancestors: it may itself run beneath a conmon.
  for (auto parent = read_stat(stat.parent); parent && !is_untouchable(*parent);
       parent = read_stat(parent->parent)) {
    if (keeps_containers(*parent)) return true;
    if (parent->start_time > stat.start_time) break;
  }
  return false;
}

}  // namespace jobhook::process
