#include "lib/report/kills.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "lib/report/allocation.h"
#include "lib/report/commands.h"
#include "lib/report/words.h"
#include "lib/sys/numbers.h"

namespace jobhook::report {
namespace {

// The other processes of the victim's program.
struct Peers {
  size_t count = 0;
  uint64_t memory = 0;
  bool may_be_more = false;
};

// Smaller ones did not bring the kill about.
bool is_sizeable(const Kill& kill, uint64_t memory) {
  return memory > kill.limit.value_or(kill.memory.value_or(0)) / 50;
}

// Without the shared memory that it maps, as each of a database's processes maps the same buffers.
uint64_t own_size(const record::Process& process) {
  return sys::minus(process.resident, process.shared.value_or(0));
}

// The largest first.
std::vector<record::Process> sizeable_others(const Kill& kill) {
  std::vector<record::Process> others = kill.others.value_or(std::vector<record::Process>{});
  std::erase_if(others, [&](const record::Process& other) { return !is_sizeable(kill, own_size(other)); });
  std::ranges::stable_sort(others, std::greater{}, own_size);
  return others;
}

// Forks count the pages that they share again and again, but all the others had no more than the victim left.
uint64_t left_by_victim(const Kill& kill) {
  return kill.limit ? sys::minus(*kill.limit, kill.memory.value_or(0)) : UINT64_MAX;
}

Peers peers_of(const Kill& kill) {
  Peers peers;
  for (const record::Process& other : kill.others.value_or(std::vector<record::Process>{})) {
    // In a wide build each is small beside the limit, as the victim is.
    if (other.name == kill.name &&
        (is_sizeable(kill, own_size(other)) || own_size(other) > kill.memory.value_or(UINT64_MAX) / 4))
      peers = {peers.count + 1, peers.memory + own_size(other)};
  }
  peers.memory = std::min(peers.memory, left_by_victim(kill));
  if (!is_sizeable(kill, peers.memory)) return {};
  peers.may_be_more = peers.count >= record::kMostOthers;
  return peers;
}

// Who had the memory matters only where steps share the limit.
std::string steps_text(const RunRecord& run, const Kill& kill) {
  if (kill.held.size() < 2 || kill.limit_level >= record::LimitLevel::kStep) return {};
  std::vector<std::string> steps;
  std::vector<std::string> sizes;
  bool are_steps = true;
  for (const auto& [name, bytes] : kill.held) {
    const auto step = std::ranges::find(run.steps, name, &Step::name);
    const bool is_container = step != run.steps.end() && step->title() != name;
    are_steps &= !is_container;
    steps.push_back(is_container ? step->title() : "step " + name);
    sizes.push_back(size_text(bytes));
  }
  const std::string unit = sizes.back().substr(sizes.back().find(' '));
  if (std::ranges::all_of(sizes, [&](const std::string& size) { return size.ends_with(unit); })) {
    for (size_t i = 0; i + 1 < sizes.size(); ++i) sizes[i].resize(sizes[i].size() - unit.size());
  }
  if (are_steps)
    std::ranges::transform(kill.held, steps.begin(), [](const auto& entry) { return entry.first; });
  return fmt::format("; {}{} held {}", are_steps ? "steps " : "", listed(steps), listed(sizes));
}

std::string limit_text(const Kill& kill) {
  if (!kill.limit_level) return "it ran out of memory, under a limit that is not known";
  const std::string limit = kill.limit ? size_text(kill.limit) + " limit" : "memory limit";
  if (kill.limit_level != record::LimitLevel::kOutside)
    return fmt::format("the {}'s {} was reached", record::name_of(*kill.limit_level), limit);
  return kill.limit ? fmt::format("a {} outside the job was reached", limit)
                    : "memory ran out outside the job, in the host or an enclosing cgroup";
}

}  // namespace

std::string victim_text(const Kill& kill) {
  const std::string name = kill.name.value_or("a process");
  const std::string command = short_command({.name = name, .argv = kill.argv, .role = kill.role});
  const auto is_twin = [&](const record::Process& other) { return short_command(other) == command; };
  std::vector<std::string> details;
  if (kill.pid && (!kill.argv || (kill.others && std::ranges::any_of(*kill.others, is_twin))))
    details.push_back(fmt::format("pid {}", *kill.pid));
  if (kill.memory)
    details.push_back(size_text(kill.memory) + (kill.memory_is_sampled == true ? " when last sampled" : ""));
  return (kill.argv ? "`" + command + "`" : name) +
         (details.empty() ? "" : fmt::format(" ({})", fmt::join(details, ", ")));
}

std::string cause_text(const RunRecord& run, const Kill& kill) {
  return (is_slurms_limit(run, kill.limit)
              ? fmt::format("Slurm's --mem of {} was reached", size_text(kill.limit))
              : limit_text(kill)) +
         steps_text(run, kill);
}

record::Process largest_other(const Kill& kill) { return sizeable_others(kill).at(0); }

Holder chief_holder(const Kill& kill) {
  if (!kill.limit) return Holder::kVictim;
  const uint64_t half = *kill.limit / 2;
  const auto others = sizeable_others(kill);
  // What a process has mapped of shared memory is in its own size too.
  uint64_t largest = kill.memory.value_or(0);
  for (const record::Process& other : others) largest = std::max(largest, other.resident);
  if (kill.shared_memory > half && largest < *kill.shared_memory / 2) return Holder::kSharedMemory;
  if (kill.kernel_memory > half) return Holder::kKernel;
  const Peers peers = peers_of(kill);
  if (peers.memory >= *kill.limit / 5 * 2 || (peers.may_be_more && largest < half))
    return Holder::kSameProgram;
  return !others.empty() && std::min(own_size(others.front()), left_by_victim(kill)) > half
             ? Holder::kOtherProcess
             : Holder::kVictim;
}

std::optional<std::string> holders_text(const Kill& kill) {
  const Holder holder = chief_holder(kill);
  if (holder == Holder::kSharedMemory) {
    return fmt::format("Files in a tmpfs, or other shared memory, held {}; {} did not hold the memory.",
                       size_text(kill.shared_memory), kill.name.value_or("that process"));
  }
  if (holder == Holder::kKernel) {
    return fmt::format("The kernel held {} for the job's pipes, sockets, page tables and the like.",
                       size_text(kill.kernel_memory));
  }
  std::vector<std::string> parts;
  if (const Peers peers = peers_of(kill); peers.count > 0)
    parts.push_back(fmt::format("{}{} more {} held {}", peers.may_be_more ? "At least " : "", peers.count,
                                *kill.name, size_text(peers.memory)));
  for (const record::Process& other : sizeable_others(kill)) {
    if (other.name != kill.name && parts.size() < 3 && is_sizeable(kill, own_size(other) / 5))
      parts.push_back(fmt::format("{} held {}", quoted_command(other), size_text(own_size(other))));
  }
  return parts.empty() ? std::nullopt : std::optional{listed(parts) + "."};
}

}  // namespace jobhook::report
