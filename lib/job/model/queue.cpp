#include "lib/job/model/queue.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

using NamedClaims = std::map<std::string, Claim>;

class Lineage {
 public:
  explicit Lineage(std::span<const Task> tasks) {
    for (const Task& task : tasks) by_id_[task.id] = &task;
  }

  // The task, and then those that it was started beneath.
  [[nodiscard]] std::vector<const Task*> of(const Task& task) const {
    std::vector<const Task*> line{&task};
    while (line.back()->parent && by_id_.contains(*line.back()->parent) && line.size() <= by_id_.size())
      line.push_back(by_id_.at(*line.back()->parent));
    return line;
  }

 private:
  std::map<std::string, const Task*> by_id_;
};

// The name and the size of the claim that a task has on the job's room: its step's, or else its own.
std::pair<std::string, uint64_t> claim_on_job(const Queue& queue, const Task& task) {
  const auto step = queue.step_limits.find(task.step);
  return step != queue.step_limits.end() ? std::pair{"step " + task.step, step->second}
                                         : std::pair{task.id, task.claim.value_or(0)};
}

// The lowest is served first. What a task with a claim has started comes before the rest, since that one's
// room is freed only after it.
auto place_of(const Task& waiter, const Queue& queue, const Lineage& lineage) {
  const auto depth = std::ranges::count_if(lineage.of(waiter), [&](const Task* above) {
    return above != &waiter && claim_on_job(queue, *above).second > 0;
  });
  return std::tuple{-depth, std::get<Reservation>(waiter.role).waiting_since, waiter.id};
}

// A task counts towards the nearest claim: its own, or that of a task above it. `claim_of` gives a task's
// name and size.
NamedClaims running_claims(const Queue& queue, const Task& waiter,
                           const std::function<std::pair<std::string, uint64_t>(const Task&)>& claim_of) {
  const Lineage lineage{queue.tasks};
  const auto owner_of = [&](const Task& task) {
    for (const Task* above : lineage.of(task)) {
      if (auto claim = claim_of(*above); claim.second > 0) return claim;
    }
    return claim_of(task);
  };
  NamedClaims claims;
  for (const Task& task : queue.tasks) {
    if (is_waiting(task) || task.is<Hold>()) continue;
    const auto [name, declared] = owner_of(task);
    const Claim seen = queue.seen.contains(task.id) ? queue.seen.at(task.id) : Claim{};
    Claim& claim =
        claims.try_emplace(name, Claim{.kind = Claim::Kind::kFree, .stall = Stall::kSure}).first->second;
    claim.used += seen.used;
    claim.expected = std::max(declared, claim.used);
    claim.stall = std::min(claim.stall, seen.stall);
    claim.is_busy |= seen.is_busy;
  }
  // Those above a task that waits end only after it.
  for (const Task& task : queue.tasks) {
    for (const Task* above : is_waiting(task) ? lineage.of(task) : std::vector<const Task*>{}) {
      const auto claim = above == &task ? claims.end() : claims.find(owner_of(*above).first);
      if (claim == claims.end()) continue;
      claim->second.kind = Claim::Kind::kParent;
      if (task.id == waiter.id) claim->second.expected = claim->second.used;
    }
  }
  return claims;
}

bool fits_beside(const NamedClaims& running, uint64_t wanted, uint64_t limit, uint64_t used) {
  std::vector<Claim> claims;
  for (const auto& [name, claim] : running) claims.push_back(claim);
  claims.push_back({.seniority = 1, .expected = wanted, .stride = wanted, .kind = Claim::Kind::kKnown});
  return plan_room(claims, limit, used).runs.back();
}

}  // namespace

std::vector<Task> waiters_in_order(const Queue& queue) {
  const Lineage lineage{queue.tasks};
  std::vector<Task> waiters;
  std::ranges::copy_if(queue.tasks, std::back_inserter(waiters), is_waiting);
  std::ranges::sort(waiters, {}, [&](const Task& task) { return place_of(task, queue, lineage); });
  return waiters;
}

Turn turn_of(const Task& waiter, const Queue& queue) {
  const auto in_job = [&](const Task& task) { return claim_on_job(queue, task); };
  const auto in_step = [&](const Task& task) {
    return task.step == waiter.step ? std::pair{task.id, task.claim.value_or(0)}
                                    : std::pair{std::string{}, uint64_t{}};
  };
  const NamedClaims running = running_claims(queue, waiter, in_job);
  const auto [name, wanted] = in_job(waiter);
  const Lineage lineage{queue.tasks};
  const auto own_place = place_of(waiter, queue, lineage);

  Turn turn{.need = queue.used};
  for (const auto& [other, claim] : running) turn.need += sys::minus(claim.expected, claim.used);
  std::set<std::string> counted;
  for (const Task& task : queue.tasks) {
    if (!is_waiting(task)) continue;
    const auto [other, bytes] = in_job(task);
    if (!running.contains(other) && counted.insert(other).second) turn.need += bytes;
    // One whose step is running waits for that step's room, and not for the job's.
    const bool is_same_queue = running.contains(name) || running.contains(other) ? other == name : true;
    if (is_same_queue && place_of(task, queue, lineage) < own_place) ++turn.ahead;
  }
  if (turn.ahead > 0) return turn;
  if (!running.contains(name)) {
    turn.has_come = fits_beside(running, wanted, queue.limit, queue.used);
    return turn;
  }
  NamedClaims siblings = running_claims(queue, waiter, in_step);
  siblings.erase("");
  turn.has_come = !waiter.claim || fits_beside(siblings, *waiter.claim, wanted, running.at(name).used);
  turn.need = 0;
  return turn;
}

}  // namespace jobhook::job
