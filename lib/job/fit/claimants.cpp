#include "lib/job/fit/claimants.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <string>
#include <utility>

#include "lib/job/engines/programs.h"
#include "lib/process/meter.h"
#include "lib/process/waiting.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using Kind = Claim::Kind;

bool runs_same_program(const process::Stat& before, const process::Stat& now) {
  return before.start_time == now.start_time && before.has_not_executed() == now.has_not_executed() &&
         (before.arguments_address == now.arguments_address || now.is_exiting());
}

bool is_rank(pid_t pid) {
  return std::ranges::any_of(process::read_environment(pid), [](std::string_view variable) {
    return sys::is_among(variable.substr(0, variable.find('=')),
                         "PMIX_RANK PMI_RANK OMPI_COMM_WORLD_RANK LOCAL_RANK");
  });
}

// What it takes in the time that a decision may need to reach it. It is slow to forget a burst.
uint64_t next_stride(const Claim& before, uint64_t used, sys::Duration since) {
  constexpr sys::Duration kReaction = 20ms;
  constexpr sys::Duration kHalfLife = 50ms;
  constexpr double kLeast = 64 << 10;
  const double pace =
      static_cast<double>(sys::minus(used, before.used)) / sys::seconds(std::max(since, kReaction / 4));
  const double stride =
      std::max(pace * sys::seconds(kReaction), static_cast<double>(before.stride) *
                                                   std::exp2(-sys::seconds(since) / sys::seconds(kHalfLife)));
  return stride < kLeast ? 0 : static_cast<uint64_t>(stride);
}

Rest rest_of(Claimant& one, sys::Instant now) {
  if (one.activity.is_busy(now)) {
    one.rest.reset();
    return Rest::kBusy;
  }
  if (!one.rest) one.rest = process::waits_for_peer(one.stat) ? Rest::kBlocked : Rest::kAsleep;
  return *one.rest;
}

}  // namespace

void Claimants::identify(Claimant& one) {
  const std::vector<std::string> arguments = process::read_command_line(one.stat);
  if (arguments.empty()) return;
  // A fork shows its parent's command line, and does other work.
  const std::string name = one.stat.name + (one.stat.has_not_executed() ? " fork" : "");
  one.command = record::key_of_command(name, arguments);
  one.program = record::key_of_program(name);
  one.earlier_peak = history_.peak_of(*one.command);
  one.programs_peak = history_.peak_of(one.program);
  one.is_client = traits_of(one.stat).relays_signals || is_jobhook(one.stat);
}

void Claimants::retire(const Claimant& one, bool is_cut_short) {
  constexpr size_t kMostAtOnce = 256;
  if (!one.command || one.peak < record::kLeastPeak) return;
  // It may have grown on after it was last seen.
  const uint64_t peak = std::clamp(one.claim.used + one.claim.stride, one.peak, one.peak + one.peak / 16);
  if (!is_cut_short) history_.learn(*one.command, peak);
  history_.learn(one.program, std::max(one.peak, one.programs_peak / 8 * 7));
  if (one.claim.kind == Kind::kParent) return;
  const uint64_t expected = expected_from(std::max(peak, one.earlier_peak));
  largest_.insert(std::ranges::upper_bound(largest_, expected, std::greater{}), expected);
  largest_.resize(std::min(largest_.size(), kMostAtOnce));
}

void Claimants::read_one(pid_t pid, ProcessSet& processes, bool are_cut_short) {
  const sys::Instant now = sys::now();
  const auto cpu_time = process::read_cpu_time(pid);
  auto known = all_.find(pid);
  if (known != all_.end() && known->second.cpu_time == cpu_time && known->second.stat.state != 'R') {
    Claimant& one = known->second;
    if (!one.suspension) one.claim.stride = next_stride(one.claim, one.claim.used, now - one.read_at);
    one.activity.note(now, one.claim.used, one.cpu_time, one.stat.state == 'D');
    one.read_at = now;
    return;
  }
  const auto stat = cpu_time ? process::read_stat(pid) : std::nullopt;
  const bool has_gone = !stat || stat->is_dead_or_exiting();
  if (known != all_.end() && (has_gone || !runs_same_program(known->second.stat, *stat))) {
    retire(known->second, are_cut_short || (stat && stat->is_being_killed()));
    all_.erase(known);
    known = all_.end();
  }
  if (has_gone) return;
  const bool is_new = known == all_.end();
  Claimant& one =
      is_new ? all_.emplace(pid, Claimant{*stat, Activity{now}, {}, read_at_, processes.includes(*stat)})
                   .first->second
             : known->second;
  if (!one.is_own) return void(one.cpu_time = *cpu_time);
  // One that is kept from a processor has not slowed down.
  const bool has_run = *cpu_time != one.cpu_time;
  cpu_time_ += *cpu_time - one.cpu_time;
  one.cpu_time = *cpu_time;
  one.stat = *stat;
  // The child of a vfork shows its parent's memory.
  if (stat->has_not_executed() && process::shares_address_space(pid, stat->parent)) return;
  if (!one.command) identify(one);
  const process::Resident resident = process::read_resident(*stat);
  const uint64_t used = resident.without_cache();
  if (!one.suspension && (has_run || used > one.claim.used) && !(is_new && stat->has_not_executed()))
    one.claim.stride = next_stride(one.claim, used, now - one.read_at);
  one.claim.used = used;
  one.peak = std::max({one.peak, used, sys::minus(resident.peak, resident.file)});
  one.activity.note(now, used, *cpu_time, stat->state == 'R' || stat->state == 'D');
  one.read_at = now;
}

void Claimants::read(ProcessSet& processes, bool are_cut_short) {
  const std::vector<pid_t> pids = processes.pids();
  std::erase_if(all_, [&](const auto& entry) {
    const bool has_gone = !std::ranges::binary_search(pids, entry.first);
    if (has_gone) retire(entry.second, are_cut_short);
    return has_gone;
  });
  for (const pid_t pid : pids) read_one(pid, processes, are_cut_short);
  read_at_ = sys::now();
  used_ = 0;
  bool is_runnable = false;
  for (const auto& [pid, one] : all_) {
    used_ += one.claim.used;
    is_runnable |= one.is_own && (one.stat.state == 'R' || one.stat.state == 'D' || one.suspension);
  }
  activity_.note(read_at_, used_, cpu_time_, is_runnable);
}

Claimant* Claimants::claiming_ancestor(const Claimant& one) {
  auto above = all_.find(one.stat.parent);
  for (size_t left = all_.size(); above != all_.end() && left > 0; --left) {
    if (above->second.has_claim) return &above->second;
    above = all_.find(above->second.stat.parent);
  }
  return nullptr;
}

// A large process that waits for its only child, as a compiler does for its linker, has it take its place.
uint64_t Claimants::seniority_of(const Claimant& one, uint64_t limit) {
  const Claimant* parent = claiming_ancestor(one);
  const bool takes_place =
      parent != nullptr && parent->claim.used >= limit / 16 && parent->claim.kind != Kind::kParent;
  return takes_place ? parent->claim.seniority : one.stat.start_time;
}

void Claimants::update_claims(uint64_t limit, uint64_t cap) {
  const sys::Instant now = sys::now();
  std::map<record::CommandKey, size_t> stalled;
  for (auto& [pid, one] : all_) {
    stalled[one.program] += one.claim.stall != Stall::kNone && one.claim.kind != Kind::kParent ? 1 : 0;
    if (one.has_claim || (!one.is_client && std::max(one.claim.used, one.earlier_peak) < record::kLeastPeak))
      continue;
    one.has_claim = true;
    one.claim.id = pid;
    one.claim.seniority = seniority_of(one, limit);
    one.is_rank = is_rank(pid);
  }
  for (auto& [pid, one] : all_) {
    Claim& claim = one.claim;
    if (one.suspension) one.activity.excuse(now);
    const Rest rest = rest_of(one, now);
    if (!one.has_claim) continue;
    const bool is_known = one.is_known();
    claim.kind = one.is_client ? Kind::kParent : is_known ? Kind::kKnown : Kind::kUnknown;
    claim.expected = std::min(
        cap, is_known ? expected_from(one.earlier_peak) : guessed_peak(limit, one.programs_peak, claim.used));
    claim.is_busy = rest == Rest::kBusy;
    claim.stall = stall_of_process(rest, one.activity.quiet(now), stalled[one.program]);
  }
  for (const auto& [pid, one] : all_) {
    if (Claimant* parent = one.has_claim ? claiming_ancestor(one) : nullptr)
      parent->claim.kind = Kind::kParent;
  }
  for (auto& [pid, one] : all_) {
    Claim& claim = one.claim;
    // A guess is for work that is on its way to some peak, and that others can wait for.
    const bool has_settled = !claim.is_busy && one.activity.quiet(now) >= 500ms;
    if (!one.is_known() && (claim.kind == Kind::kParent || one.is_rank || has_settled))
      claim.expected = claim.used + claim.stride;
    if (claim.kind != Kind::kParent && (one.is_rank || one.is_awaited || now < one.free_until))
      claim.kind = Kind::kFree;
  }
}

Claim Claimants::whole() const {
  const sys::Instant now = sys::now();
  // A parent that waits for a child is as its children are.
  std::set<pid_t> parents;
  for (const auto& [pid, one] : all_) parents.insert(one.stat.parent);
  const bool is_any_asleep = std::ranges::any_of(all_, [&](const auto& entry) {
    return entry.second.is_own && entry.second.rest != Rest::kBlocked && !parents.contains(entry.first);
  });
  const Rest rest = activity_.is_busy(now) ? Rest::kBusy : is_any_asleep ? Rest::kAsleep : Rest::kBlocked;
  return {.used = used_, .stall = stall_of_task(rest, activity_.quiet(now)), .is_busy = rest == Rest::kBusy};
}

void Claimants::conclude(bool are_cut_short) {
  for (const auto& [pid, one] : std::exchange(all_, {})) retire(one, are_cut_short);
}

}  // namespace jobhook::job
