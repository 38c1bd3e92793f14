#include "lib/job/members/unfinished.h"

#include <algorithm>

#include "lib/job/model/life_cycle.h"
#include "lib/process/descriptors.h"

namespace jobhook::job {
namespace {

using process::Descriptor;

// `test` takes a process, and a function that says whether a descriptor is inherited.
bool any_attached(const RunState& run, ProcessSet& processes, pid_t caller, const auto& test) {
  // So many are no pipeline's tail, and reading them all would keep them from being killed.
  constexpr size_t kMostRead = 256;
  const auto stat = processes.pids().size() <= kMostRead ? process::read_stat(caller) : std::nullopt;
  if (!stat) return false;
  const std::vector<Descriptor> callers = process::descriptors_of(*stat);
  const auto is_inherited = [&](const Descriptor& descriptor) {
    return std::ranges::count(callers, descriptor.target, &Descriptor::target) > 0;
  };
  return std::ranges::any_of(processes.list(), [&](const process::Stat& member) {
    return member.session == stat->session && !member.is_dead() && member.state != 'T' &&
           !is_daemon_name(run, member.name) && test(member, is_inherited);
  });
}

}  // namespace

bool has_filters(const RunState& run, ProcessSet& processes, pid_t caller) {
  return any_attached(run, processes, caller, [](const process::Stat& member, const auto& is_inherited) {
    const Descriptor input = process::input_of(member);
    return !is_inherited(input) && process::is_ended_pipe(input);
  });
}

bool has_writers(const RunState& run, ProcessSet& processes, pid_t caller, sys::WallTime since) {
  return any_attached(run, processes, caller, [&](const process::Stat& member, const auto& is_inherited) {
    return std::ranges::any_of(process::descriptors_of(member), [&](const Descriptor& descriptor) {
      const auto written_at = process::last_write_to(descriptor);
      return written_at && (!is_inherited(descriptor) || written_at > since);
    });
  });
}

}  // namespace jobhook::job
