#include "lib/job/model/attribution.h"

#include <algorithm>
#include <functional>
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

using Fate = Suspect::Fate;
using Counter = OomState::Counter;

// The most that it can have had, as far as that is known.
uint64_t weight(const Suspect& suspect) {
  constexpr double kFastestGrowth = 4.0 * (1 << 30);  // In a second of CPU time.
  return suspect.size +
         std::max(suspect.faulted, static_cast<uint64_t>(sys::seconds(suspect.has_run) * kFastestGrowth));
}

// The kernel kills the largest. But a victim's parent often exits just after it, and a script may kill its
// other children.
const Suspect* most_likely(const OomState& state, const OomReading& seen,
                           const std::optional<std::string>& name) {
  std::vector<const Suspect*> ended;
  for (const Suspect& suspect : seen.suspects) {
    if (suspect.fate == Fate::kSpared || suspect.name != name.value_or(suspect.name)) continue;
    if (suspect.fate == Fate::kKilled && suspect.pid == state.fatal_init) return &suspect;
    if (suspect.fate == Fate::kKilled || state.counter != Counter::kShared) ended.push_back(&suspect);
  }
  if (ended.empty()) return nullptr;
  const Suspect* top = *std::ranges::max_element(ended, {}, [](const Suspect* one) { return weight(*one); });
  const auto is_rival = [&](const Suspect* other) {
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
bool is_beyond_doubt(const OomState& state, const OomReading& seen, const Suspect& suspect) {
  if (state.has_listed_victim || !seen.may_lack_victim) return true;
  if (!seen.held) return false;
  uint64_t explained = 0;
  for (const Suspect& each : seen.suspects) explained += each.size + (&each == &suspect ? each.faulted : 0);
  return suspect.size + suspect.faulted >= sys::minus(*seen.held, explained);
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
    const Suspect* suspect = most_likely(state, seen, kill.name);
    const bool is_named = suspect != nullptr && (kill.name || is_beyond_doubt(state, seen, *suspect));
    // It may yet show, here or in another task of that cgroup.
    if (suspect == nullptr && state.counter != Counter::kOwn && state.expects_kill(seen.now) && !seen.is_last)
      return kills;
    ++state.settled;
    if (suspect != nullptr) kill.suspect = suspect->pid;
    if (is_named && !(kill.pid && state.trusts_logged_pids)) kill.pid = suspect->pid;
    if (is_named && !kill.name && suspect->is_name_sure) kill.name = suspect->name;
    if (suspect != nullptr || state.counter != Counter::kShared) kills.push_back(kill);
    if (suspect != nullptr) seen.suspects.erase(seen.suspects.begin() + (suspect - seen.suspects.data()));
  }
  if (count > 0 || (seen.has_counter && !state.expects_kill(seen.now)))
    state.has_unexplained_event = state.has_listed_victim = false;
  return kills;
}

}  // namespace jobhook::job
