#include "lib/report/waits.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "lib/record/spare_room.h"
#include "lib/record/tools.h"
#include "lib/report/asking.h"
#include "lib/report/words.h"

namespace jobhook::report {
namespace {

std::chrono::milliseconds offset_of(double milliseconds) {
  constexpr double kTenYears = 3.2e11;
  return std::chrono::milliseconds{static_cast<int64_t>(std::clamp(milliseconds, 0.0, kTenYears))};
}

std::vector<WaitStretch> joined(std::vector<WaitStretch> stretches) {
  std::ranges::sort(stretches, {}, &WaitStretch::from);
  std::vector<WaitStretch> apart;
  for (const WaitStretch& stretch : stretches) {
    if (apart.empty() || stretch.from > apart.back().to) {
      apart.push_back(stretch);
    } else {
      apart.back() = {apart.back().from, std::max(apart.back().to, stretch.to),
                      std::max(apart.back().count, stretch.count)};
    }
  }
  return apart;
}

void add_starts(const RunRecord& run, WaitTotals& totals, uint64_t& need) {
  std::vector<std::pair<sys::WallTime, int64_t>> changes;
  for (const TaskRecord* task : run.tasks()) {
    const auto& wait = task->start.wait;
    if (!wait || !task->started_at) continue;
    ++totals.tasks;
    totals.started_without_room += wait->is_cut_short ? 1 : 0;
    totals.seconds += wait->seconds;
    totals.stretches.push_back({*task->started_at - offset_of(wait->seconds * 1000), *task->started_at, 1});
    changes.insert(changes.end(), {{totals.stretches.back().from, 1}, {*task->started_at, -1}});
    need = std::max(need, wait->need);
  }
  totals.most_tasks = highest_sum(std::move(changes));
  for (WaitStretch& stretch : totals.stretches) stretch.count = totals.most_tasks;
}

// With more room, any of the processes could have run together. So the need is the sum of the largest, as
// many of them as ever waited or worked at once.
void add_processes(const RunRecord& run, WaitTotals& totals, uint64_t& need) {
  std::vector<uint64_t> largest;
  uint64_t at_once = 0;
  uint64_t besides = 0;
  for (const TaskRecord* task : run.tasks()) {
    for (const record::Waits& waits : task->waits) {
      totals.processes += waits.count;
      totals.most_processes = std::max(totals.most_processes, waits.most_waiting);
      totals.seconds += waits.seconds;
      totals.not_held += waits.not_held;
      totals.has_guessed |= waits.has_guessed;
      const record::Tool* tool = record::find_tool(waits.program.value_or(""));
      totals.are_compiles &=
          waits.count == 0 || (tool != nullptr && tool->kind == record::Tool::Kind::kCompiler);
      const sys::WallTime since = sys::parse_time(waits.since).value_or(run.started_at);
      for (const auto& [from, to, count] : waits.stretches) {
        totals.stretches.push_back({since + offset_of(static_cast<double>(from)),
                                    since + offset_of(static_cast<double>(to)), count});
      }
      largest.insert(largest.end(), waits.largest.begin(), waits.largest.end());
      at_once = std::max(at_once, waits.most_at_once);
      besides = std::max(besides, waits.besides);
    }
  }
  std::ranges::sort(largest, std::greater{});
  largest.resize(std::min<size_t>(largest.size(), at_once));
  if (totals.processes > 0)
    need =
        std::max(need, record::limit_with_room_for(std::accumulate(largest.begin(), largest.end(), besides)));
}

}  // namespace

WaitTotals waits_of(const RunRecord& run) {
  WaitTotals totals;
  uint64_t need = 0;
  add_starts(run, totals, need);
  add_processes(run, totals, need);
  totals.stretches = joined(std::move(totals.stretches));
  double seconds = 0;
  for (const WaitStretch& stretch : totals.stretches) seconds += sys::seconds(stretch.to - stretch.from);
  totals.seconds = std::min(totals.seconds, seconds);
  // A run that was cut short has shown only a part of its need.
  const auto outcome = run.outcome();
  if (need > 0 && run.parts.empty() && (outcome == Outcome::kCompleted || outcome == Outcome::kUnknown))
    totals.memory_without_waits = need;
  return totals;
}

void tell_waits(const RunRecord& run, Sentences& all) {
  if (!run.fits) return;
  const WaitTotals totals = waits_of(run);
  std::vector<std::string> waiters;
  if (totals.tasks > 0) waiters.push_back(counted(totals.most_tasks, "task"));
  if (totals.processes > 0)
    waiters.push_back(counted(totals.most_processes, totals.are_compiles ? "compile" : "process"));
  if (waiters.empty()) {
    if (run.ended_at && totals.not_held == 0) all.emplace_back("Nothing had to wait for room.");
  } else {
    std::string text = fmt::format("{}{} waited for room, for {} in all.",
                                   totals.tasks + totals.processes > 1 ? "Up to " : "", listed(waiters),
                                   duration_text(totals.seconds));
    if (totals.memory_without_waits > run.limits.memory) {
      text += fmt::format(" With {} none would have.", size_to_ask(*totals.memory_without_waits));
      if (totals.has_guessed) text += " That assumes this run as its history.";
    } else if (totals.memory_without_waits && totals.tasks == 0) {
      text += " With this run as its history none would have.";
    }
    if (run.outcome() == Outcome::kFailed)
      text += " If the work has timeouts of its own, that may be why it failed.";
    all.push_back(std::move(text));
  }
  if (totals.started_without_room > 0) {
    all.push_back(fmt::format("{} started without room, since an engine does not wait longer.",
                              counted(totals.started_without_room, "container")));
  }
  if (totals.not_held > 0) {
    all.push_back(fmt::format(
        "{} could not be made to wait: that takes the right to trace a process which has no debugger.",
        counted(totals.not_held, "process")));
  }
}

}  // namespace jobhook::report
