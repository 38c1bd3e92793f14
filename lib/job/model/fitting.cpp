#include "lib/job/model/fitting.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "lib/record/spare_room.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

using Kind = Claim::Kind;

int64_t signed_bytes(uint64_t bytes) { return static_cast<int64_t>(bytes); }
int64_t to_come(const Claim& claim) { return signed_bytes(sys::minus(claim.expected, claim.used)); }
// One that is stalled is running already, and takes nothing.
bool can_wait(const Claim& claim) {
  return (claim.kind == Kind::kKnown || claim.kind == Kind::kUnknown) && claim.stall == Stall::kNone;
}
bool will_finish(const Claim& claim) { return claim.kind != Kind::kParent && claim.stall == Stall::kNone; }

class Planner {
 public:
  Planner(std::span<const Claim> claims, uint64_t limit, uint64_t used)
      : claims_{claims},
        limit_{signed_bytes(limit)},
        unused_{limit_ - signed_bytes(used)},
        order_(claims.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](size_t i) { return std::tie(claims[i].seniority, claims[i].id); });
  }

  // `trusts_stalled`: those that are stalled keep the room that they are known to need.
  [[nodiscard]] Plan share_out(bool trusts_stalled) const {
    Plan plan{std::vector<bool>(claims_.size())};
    int64_t free = unused_;
    for (const size_t i : order_) {
      const Claim& claim = claims_[i];
      if (can_wait(claim)) continue;
      plan.runs[i] = true;
      if (claim.stall == Stall::kNone || (trusts_stalled && claim.kind != Kind::kUnknown))
        free -= to_come(claim);
    }
    for (const size_t i : order_) {
      const Claim& claim = claims_[i];
      if (plan.runs[i] || claim.kind != Kind::kKnown || !claim.is_under_way) continue;
      plan.runs[i] = to_come(claim) <= std::max<int64_t>(free, 0);
      if (plan.runs[i]) free -= to_come(claim);
    }
    // One may pass an older one only if that will have its room all the same, once its own elders have
    // finished.
    int64_t slack = free;
    int64_t returned = 0;
    for (const size_t i : order_) {
      const Claim& claim = claims_[i];
      if (!will_finish(claim)) continue;
      int64_t granted = plan.runs[i] ? to_come(claim) : 0;
      if (!plan.runs[i]) {
        const bool is_known = claim.kind == Kind::kKnown;
        const int64_t wanted = is_known ? to_come(claim) : signed_bytes(claim.stride);
        // New processes take a little before they are held. A task that has yet to start takes nothing.
        const int64_t spare = !is_known ? 2 * margin() : claim.used > 0 ? margin() : 0;
        plan.runs[i] = wanted == 0 || wanted + spare <= slack;
        granted = plan.runs[i] ? wanted : 0;
        free -= granted;
        slack -= granted;
      }
      if (granted < to_come(claim)) slack = std::min(slack, free + returned - (to_come(claim) - granted));
      returned += signed_bytes(claim.used) + granted;
    }
    plan.headroom = std::max<int64_t>(slack, 0);
    return plan;
  }

  // Whether the claims that match would give back enough to be waited for.
  template <typename Matches>
  [[nodiscard]] bool are_worth_waiting_for(Matches matches) const {
    uint64_t bytes = 0;
    for (const size_t i : order_) {
      const Claim& claim = claims_[i];
      if (claim.kind != Kind::kParent && matches(i, claim))
        bytes += claim.stall == Stall::kNone ? std::max(claim.expected, claim.used) : claim.used;
    }
    return signed_bytes(bytes) > margin();
  }

  [[nodiscard]] std::optional<size_t> oldest_waiting(const Plan& plan) const {
    const auto found = std::ranges::find_if(order_, [&](size_t i) { return !plan.runs[i]; });
    return found == order_.end() ? std::nullopt : std::optional{*found};
  }

  [[nodiscard]] bool has_room_for(uint64_t bytes) const { return signed_bytes(bytes) + margin() <= unused_; }

  // Whether no more room will come, unless from one that still computes. That may go on for hours and need
  // nobody.
  [[nodiscard]] bool may_force(const Claim& waiting) const {
    const auto may_go_on = [](size_t, const Claim& claim) { return claim.stall == Stall::kLikely; };
    const auto computes = [](size_t, const Claim& claim) {
      return claim.stall == Stall::kSure && claim.is_busy;
    };
    return !are_worth_waiting_for(may_go_on) &&
           (has_room_for(waiting.stride) || !are_worth_waiting_for(computes));
  }

 private:
  [[nodiscard]] int64_t margin() const { return record::spare_room(limit_); }

  std::span<const Claim> claims_;
  int64_t limit_;
  int64_t unused_;
  std::vector<size_t> order_;
};

struct Patience {
  sys::Duration likely;
  sys::Duration sure;

  [[nodiscard]] Stall after(sys::Duration quiet) const {
    return quiet >= sure ? Stall::kSure : quiet >= likely ? Stall::kLikely : Stall::kNone;
  }
};

}  // namespace

Plan plan_room(std::span<const Claim> claims, uint64_t limit, uint64_t used) {
  const Planner planner{claims, limit, used};
  Plan plan = planner.share_out(true);
  const auto is_at_work = [&](size_t i, const Claim& claim) { return plan.runs[i] && will_finish(claim); };
  const std::optional<size_t> oldest = planner.oldest_waiting(plan);
  if (!oldest || planner.are_worth_waiting_for(is_at_work)) return plan;
  const Claim& claim = claims[*oldest];
  if ((claim.kind == Kind::kKnown && planner.share_out(false).runs[*oldest]) || planner.may_force(claim))
    plan.awaited = oldest;
  plan.runs[*oldest] =
      plan.awaited || (claim.kind == Kind::kUnknown && planner.has_room_for(claim.stride / 4));
  return plan;
}

uint64_t expected_from(uint64_t earlier_peak) { return earlier_peak + earlier_peak / 8; }

uint64_t guessed_peak(uint64_t limit, uint64_t programs_peak, uint64_t used) {
  return std::max({limit / 2, expected_from(programs_peak), used + used / 4});
}

Stall stall_of_process(Rest rest, sys::Duration quiet, size_t stalled_twins) {
  constexpr auto kByRest = std::to_array<Patience>({{30s, 10min}, {5s, 1min}, {250ms, 2s}});
  Patience patience = kByRest.at(static_cast<size_t>(rest));
  patience.likely =
      std::max<sys::Duration>(patience.likely / (1 << std::min<size_t>(stalled_twins, 8)), 250ms);
  return patience.after(quiet);
}

// A task has said what it needs, so it is given longer to come to that.
Stall stall_of_task(Rest rest, sys::Duration quiet) {
  constexpr auto kByRest = std::to_array<Patience>({{10min, sys::Duration::max()}, {30s, 5min}, {3s, 10s}});
  return kByRest.at(static_cast<size_t>(rest)).after(quiet);
}

}  // namespace jobhook::job
