#include "lib/job/watch/suspects.h"

#include <csignal>

#include "lib/process/meter.h"

namespace jobhook::job {
namespace {

// The kernel picks the largest, and each suspect costs a descriptor.
constexpr size_t kMostSuspects = 16;
constexpr sys::Duration kLongestSuspicion = 500ms;
// A process this large is past the point where a shell turns into the program that it runs.
constexpr uint64_t kSettledSize = uint64_t{8} << 20;

}  // namespace

void Suspects::watch(std::vector<process::Stat> processes, bool in_shortage) {
  // One that is dying has already given up its memory.
  std::ranges::sort(processes, std::greater{}, [](const process::Stat& stat) {
    return std::pair{stat.is_exiting(), stat.resident_pages};
  });
  processes.resize(std::min(processes.size(), kMostSuspects));
  std::map<pid_t, Suspect> kept;
  for (process::Stat& stat : processes) {
    auto known = suspects_.extract(stat.pid);
    auto process = known && known.mapped().stat.start_time == stat.start_time
                       ? std::move(known.mapped().process)
                       : process::Process::open(stat);
    if (process) kept.emplace(stat.pid, Suspect{std::move(*process), stat, in_shortage});
  }
  // The kill is counted a moment before or after its victim goes.
  for (auto& [pid, suspect] : suspects_) {
    if (!suspect.gone_since) suspect.gone_since = sys::now();
    if (sys::now() < *suspect.gone_since + kLongestSuspicion && kept.size() < 2 * kMostSuspects)
      kept.emplace(pid, std::move(suspect));
  }
  suspects_ = std::move(kept);
}

Suspects::Fate Suspects::fate_of(Suspect& suspect) {
  if (suspect.stat.is_being_killed()) return Fate::kKilled;
  const auto stat = process::read_stat(suspect.stat.pid);
  if (stat && stat->start_time == suspect.stat.start_time) {
    suspect.stat = *stat;
    suspect.saw_shortage = true;
    if (stat->is_being_killed()) return Fate::kKilled;
    if (!stat->is_exiting()) return Fate::kInnocent;
  }
  const auto status = suspect.process.has_exited() ? suspect.process.wait_status() : std::nullopt;
  if (status) return *status == SIGKILL ? Fate::kKilled : Fate::kInnocent;
  return suspect.saw_shortage && suspect.stat.wait_status == 0 ? Fate::kVanished : Fate::kInnocent;
}

std::optional<Suspects::Victim> Suspects::take_victim(const std::optional<std::string>& name, Proof proof) {
  std::map<Fate, std::vector<pid_t>> by_fate;
  for (auto& [pid, suspect] : suspects_) {
    const Fate fate = fate_of(suspect);
    if (suspect.stat.name == name.value_or(suspect.stat.name)) by_fate[fate].push_back(pid);
  }
  std::vector<pid_t> candidates =
      by_fate[by_fate[Fate::kKilled].empty() && proof == Proof::kAnyEnd ? Fate::kVanished : Fate::kKilled];
  if (fatal_init_ && std::ranges::count(by_fate[Fate::kKilled], *fatal_init_) > 0)
    candidates = {*fatal_init_};
  if (candidates.size() != 1) return std::nullopt;
  const Suspect suspect = std::move(suspects_.extract(candidates.front()).mapped());
  const bool name_is_sure =
      suspect.saw_shortage || suspect.stat.resident_pages * process::page_size() >= kSettledSize;
  return Victim{suspect.stat.pid, name_is_sure ? std::optional{suspect.stat.name} : std::nullopt};
}

}  // namespace jobhook::job
