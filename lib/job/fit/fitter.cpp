#include "lib/job/fit/fitter.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <set>
#include <vector>

#include "lib/job/model/admission.h"
#include "lib/job/usage/describe.h"
#include "lib/job/usage/levels.h"
#include "lib/job/usage/observer.h"
#include "lib/sys/child.h"
#include "lib/sys/numbers.h"

namespace jobhook::job {
namespace {

// Those by which a process is ended, stopped or told something.
constexpr std::array kUrgentSignals{SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGKILL, SIGUSR1, SIGSEGV, SIGUSR2,
                                    SIGPIPE, SIGALRM, SIGTERM, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGXCPU};

// How soon new processes could have taken the headroom.
sys::Duration time_to_take(uint64_t headroom) {
  constexpr uint64_t kFastestPerMillisecond = uint64_t{4} << 20;
  static const uint64_t processors = std::clamp<long>(::sysconf(_SC_NPROCESSORS_ONLN), 1, 8);
  return std::clamp<sys::Duration>(1ms * (headroom / (kFastestPerMillisecond * processors)), 3ms, 50ms);
}

// The shortest gaps go, so that a long build's record stays small.
void coarsen(std::vector<record::Waits::Stretch>& stretches) {
  std::vector<uint64_t> gaps;
  for (size_t i = 1; i < stretches.size(); ++i) gaps.push_back(stretches[i][0] - stretches[i - 1][1]);
  std::ranges::nth_element(gaps, gaps.begin() + std::ssize(gaps) / 2);
  std::vector<record::Waits::Stretch> fewer;
  for (const auto& stretch : stretches) {
    if (fewer.empty() || stretch[0] - fewer.back()[1] > gaps[gaps.size() / 2]) {
      fewer.push_back(stretch);
    } else {
      fewer.back() = {fewer.back()[0], stretch[1], std::max(fewer.back()[2], stretch[2])};
    }
  }
  stretches = std::move(fewer);
}

}  // namespace

Fitter::Fitter(const Run& run, const Task& task)
    : run_{run},
      task_{task},
      step_claim_{run.step_of(task).claim},
      job_{level_cgroup(run, std::nullopt).keep_files_open()},
      claimants_{run},
      waits_{.step = task.step, .task = task.number, .since = sys::format_time(sys::wall_time())} {
  sys::wake_promptly();
}

bool Fitter::are_cut_short(uint64_t oom_kills) {
  if (std::exchange(oom_kills_, oom_kills) != oom_kills) killed_at_ = sys::now();
  return task_.stop || task_.workload()->signalled || sys::now() < killed_at_ + 500ms;
}

// It has waited as a whole for what it declared, and has a limit that keeps it to that.
bool Fitter::has_own_room() const {
  const auto declared = sys::lesser(task_.limits.memory, step_claim_);
  return declared && declared < fitting_limit(run_.state) && !task_.lacks_room;
}

void Fitter::free_the_signalled() {
  if (sys::now() < signals_read_at_ + 40ms) return;
  signals_read_at_ = sys::now();
  for (auto& [pid, one] : claimants_.all()) {
    if (one.suspension && process::is_deliverable(pid, kUrgentSignals)) one.free_until = sys::now() + 1s;
  }
}

void Fitter::post(Board& board, const ProcessSet& processes) {
  Board::Posting own{.claim = claimants_.whole(),
                     .at = sys::now(),
                     .task = Board::id_of(task_.id),
                     .is_outside = task_.placement().is_sampled(),
                     .is_container = task_.is<Container>()};
  // With no cgroups, a command's processes include those of its containers.
  std::set<uint64_t> contained;
  for (const Board::Posting& other : board.postings()) {
    if (other.is_container && !other.is_whole && !own.is_container) contained.insert(other.claim.id);
  }
  const bool claims_as_one = has_own_room();
  std::vector<Board::Posting> postings;
  for (auto& [pid, one] : claimants_.all()) {
    if (contained.contains(pid)) {
      one.suspension.reset();
      own.claim.used = sys::minus(own.claim.used, one.claim.used);
    } else if (one.has_claim && !claims_as_one) {
      postings.push_back(own);
      postings.back().claim = one.claim;
      postings.back().waits = bool{one.suspension};
    }
  }

  if (const cgroup::Cgroup counters = processes.counters())
    own.claim.used = read_counters(counters, Precision::kRough).value_or(Memory{}).used;
  if (claims_as_one) {
    own.claim.kind = Claim::Kind::kFree;
    own.claim.expected = task_.claim.value_or(0);
    postings.push_back(own);
  }
  own.is_whole = true;
  postings.push_back(own);
  board.replace(own.task, postings);
}

void Fitter::carry_out(Claimant& one, bool runs, ProcessSet& processes) {
  if (runs) {
    one.claim.is_under_way |= one.claim.kind == Claim::Kind::kKnown;
    return one.suspension.reset();
  }
  if (one.suspension || one.stat.state == 'T') return;
  const auto process = processes.open(one.stat);
  if (!process) return;
  one.suspension = process::Suspension::of(*process);
  if (!one.suspension) {
    const auto stat = process::read_stat(one.stat.pid);
    if (!stat || stat->is_exiting()) return;
    one.free_until = sys::Instant::max();
    ++waits_.not_held;
  } else if (!std::exchange(one.has_waited, true)) {
    ++waits_.count;
    waits_.has_guessed |= !one.is_known();
    if (names_.size() < 100 || names_.contains(one.stat.name)) ++names_[one.stat.name];
  }
}

void Fitter::note_demand(const Board& board, uint64_t used) {
  uint64_t at_once = 0;
  uint64_t waiting = 0;
  for (const Board::Posting& posting : board.postings()) {
    if (posting.is_whole || posting.claim.kind == Claim::Kind::kParent) continue;
    ++at_once;
    waiting += posting.waits ? 1 : 0;
    used = sys::minus(used, posting.claim.used);
  }
  waits_.most_at_once = std::max(waits_.most_at_once, at_once);
  waits_.most_waiting = std::max(waits_.most_waiting, waiting);
  waits_.besides = std::max(waits_.besides, used);
}

void Fitter::note_waiting(uint64_t count) {
  constexpr size_t kMostStretches = 400;
  const sys::Instant now = sys::now();
  const auto offset = static_cast<uint64_t>((now - began_) / 1ms);
  auto& stretches = waits_.stretches;
  if (waiting_ > 0) {
    waited_ += now - noted_at_;
    stretches.back()[1] = offset;
  }
  if (count > 0 && waiting_ == 0) {
    if (stretches.size() >= kMostStretches) coarsen(stretches);
    stretches.push_back({offset, offset, count});
  }
  if (count > 0) stretches.back()[2] = std::max(stretches.back()[2], count);
  waits_.most_waiting = std::max(waits_.most_waiting, count);
  waiting_ = count;
  noted_at_ = now;
}

sys::Instant Fitter::fit(ProcessSet& processes, uint64_t oom_kills) {
  const sys::Instant start = sys::now();
  const uint64_t limit = fitting_limit(run_.state);
  // One that runs alone may be about to be killed.
  if (gate_.admits(lone_room_, killed_at_, start)) claimants_.read(processes, are_cut_short(oom_kills));
  free_the_signalled();
  claimants_.update_claims(limit, std::min(limit, task_.claim.value_or(task_.limits.memory.value_or(limit))));

  Board board{run_};
  post(board, processes);
  const uint64_t own_id = Board::id_of(task_.id);
  const bool claims_as_one = has_own_room();
  std::vector<Claim> claims;
  std::vector<Claimant*> own;
  for (const Board::Posting& posting : board.postings()) {
    if (posting.is_whole) continue;
    claims.push_back(posting.claim);
    const bool is_own = posting.task == own_id && !claims_as_one;
    own.push_back(is_own ? &claimants_.all().at(static_cast<pid_t>(posting.claim.id)) : nullptr);
  }
  const uint64_t used = board.used(job_);
  const Plan plan = plan_room(claims, limit, used);
  uint64_t waiting = 0;
  uint64_t working = 0;
  for (size_t i = 0; i < claims.size(); ++i) {
    working += claims[i].kind != Claim::Kind::kParent ? 1 : 0;
    if (own[i] == nullptr) continue;
    own[i]->is_awaited |= plan.awaited == i;
    carry_out(*own[i], plan.runs[i], processes);
    waiting += own[i]->suspension ? 1 : 0;
  }
  board.save();
  note_demand(board, used);
  note_waiting(waiting);
  lone_room_ = working == 1 && waiting == 0 ? std::optional{sys::minus(limit, used)} : std::nullopt;

  const sys::Duration cost = sys::now() - start;
  return sys::now() +
         std::max(time_to_take(std::min(plan.headroom, limit / 4)), std::min<sys::Duration>(cost * 4, 20ms));
}

void Fitter::release_all() {
  for (auto& [pid, one] : claimants_.all()) one.suspension.reset();
  note_waiting(0);
}

void Fitter::conclude(uint64_t oom_kills) {
  release_all();
  claimants_.conclude(are_cut_short(oom_kills));
  Board board{run_};
  board.replace(Board::id_of(task_.id), {});
  board.save();

  waits_.seconds = sys::seconds(waited_);
  waits_.largest = has_own_room() ? std::vector{task_.claim.value_or(0)} : claimants_.largest();
  waits_.largest.resize(std::min<size_t>(waits_.largest.size(), waits_.most_at_once));
  if (!names_.empty()) {
    const auto most = std::ranges::max_element(names_, {}, [](const auto& entry) { return entry.second; });
    waits_.program = recordable_name(run_.state.command_detail, most->first);
  }
  if (!waits_.largest.empty() || waits_.count > 0) run_.record(waits_);
}

}  // namespace jobhook::job
