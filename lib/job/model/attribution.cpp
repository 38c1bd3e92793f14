#include "lib/job/model/attribution.h"

#include <algorithm>
#include <functional>
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

using Fate = OomCandidate::Fate;
using Counter = OomState::Counter;

// The most that it can have had, as far as that is known.
uint64_t weight(const OomCandidate& candidate) {
  constexpr double kFastestGrowth = 4.0 * (1 << 30);  // In a second of CPU time.
  return candidate.size +
         std::max(candidate.faulted, static_cast<uint64_t>(sys::seconds(candidate.has_run) * kFastestGrowth));
}

// The kernel kills the largest. But a victim's parent often exits just after it, and a script may kill its
// other children.
const OomCandidate* most_likely(const OomState& state, const OomReading& seen,
                                const std::optional<std::string>& name) {
  std::vector<const OomCandidate*> ended;
  for (const OomCandidate& candidate : seen.candidates) {
    if (candidate.fate == Fate::kSpared || candidate.name != name.value_or(candidate.name)) continue;
    if (candidate.fate == Fate::kKilled && candidate.pid == state.fatal_init) return &candidate;
    if (candidate.fate == Fate::kKilled || state.counter != Counter::kShared) ended.push_back(&candidate);
  }
  if (ended.empty()) return nullptr;
  const OomCandidate* top =
      *std::ranges::max_element(ended, {}, [](const OomCandidate* one) { return weight(*one); });
  const auto is_rival = [&](const OomCandidate* other) {
    if (other == top ||
        (other->pid == top->parent && other->fate == Fate::kVanished && weight(*other) < weight(*top)))
      return false;
    // A process that is merely busy gains weight too.
    return 2 * weight(*other) > weight(*top) ||
           (other->has_run > 0s && weight(*other) > seen.held.value_or(UINT64_MAX) / 2 &&
            top->size + top->faulted < *seen.held / 2);
  };
  return std::ranges::any_of(ended, is_rival) ? nullptr : top;
}

// Whether no process that was never seen can have been the victim instead.
bool is_beyond_doubt(const OomState& state, const OomReading& seen, const OomCandidate& candidate) {
  if (state.has_listed_victim || !seen.may_lack_victim) return true;
  if (!seen.held) return false;
  uint64_t explained = 0;
  for (const OomCandidate& each : seen.candidates)
    explained += each.size + (&each == &candidate ? each.faulted : 0);
  return candidate.size + candidate.faulted >= sys::minus(*seen.held, explained);
}

}  // namespace

std::optional<size_t> OomState::last_level(sys::Instant now) const {
  return event_levels.size() == 1 && now < event_at + 10s ? std::optional{event_levels.front()}
                                                          : std::nullopt;
}

std::vector<Attribution> attribute(OomState& state, OomReading seen) {
  if (!seen.events.empty()) {
    state.event_at = seen.now;
    state.event_levels = seen.events;
    state.has_unexplained_event = true;
    state.has_listed_victim = false;
  }
  const uint64_t count = std::max<uint64_t>(sys::minus(seen.counted, state.settled), seen.logged.size());
  // With two kills to explain, full memory shows only that the second victim had not gone.
  state.has_listed_victim = count < 2 && (state.has_listed_victim || seen.is_still_full);

  std::vector<Attribution> kills;
  for (size_t i = 0; i < count; ++i) {
    Attribution kill{.ordinal = state.settled,
                     .level = state.counter == Counter::kOwn ? state.last_level(seen.now) : 0};
    if (i < seen.logged.size())
      kill = {state.settled, seen.logged[i].level, seen.logged[i].pid, seen.logged[i].name,
              seen.logged[i].memory};
    const OomCandidate* candidate = most_likely(state, seen, kill.name);
    const bool is_named = candidate != nullptr && (kill.name || is_beyond_doubt(state, seen, *candidate));
    // It may yet show, here or in another task of that cgroup.
    if (candidate == nullptr && state.counter != Counter::kOwn && state.expects_kill(seen.now) &&
        !seen.is_last)
      return kills;
    ++state.settled;
    if (candidate != nullptr) kill.candidate = candidate->pid;
    if (is_named && !(kill.pid && state.trusts_logged_pids)) kill.pid = candidate->pid;
    if (is_named && !kill.name && candidate->is_name_sure) kill.name = candidate->name;
    if (candidate != nullptr || state.counter != Counter::kShared) kills.push_back(kill);
    if (candidate != nullptr)
      seen.candidates.erase(seen.candidates.begin() + (candidate - seen.candidates.data()));
  }
  if (count > 0 || (seen.has_counter && !state.expects_kill(seen.now)))
    state.has_unexplained_event = state.has_listed_victim = false;
  return kills;
}

}  // namespace jobhook::job
