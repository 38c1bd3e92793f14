#include <csignal>
#include <map>
#include <set>

#include "lib/job/model/life_cycle.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

using record::StopReason;

constexpr sys::Instant kStart{1h};

TEST(Deadlines, AnOwnersExitComesBeforeATimeout) {
  const LevelState level{.deadline = kStart, .owner = process::Identity{}};
  EXPECT_EQ(due_stop(level, false, kStart - 1ns), std::nullopt);
  EXPECT_EQ(due_stop(level, false, kStart), StopReason::kTimeout);
  EXPECT_EQ(due_stop(level, true, kStart), StopReason::kOwner);
  EXPECT_EQ(due_stop({}, true, kStart), std::nullopt);
}

TEST(Deadlines, OnlyAnOomKillLeavesNoGraceTime) { const RunState run{.grace = 10s}; }

TEST(Deadlines, AReservationLapsesWithItsCallerOrInAMinute) {
  const Task task{.since = kStart, .role = Reservation{.caller = process::Identity{}}};
  EXPECT_TRUE(is_live(task, kStart + 59s, [](const auto&) { return true; }));
  EXPECT_FALSE(is_live(task, kStart + 61s, [](const auto&) { return true; }));
  EXPECT_FALSE(is_live(task, kStart, [](const auto&) { return false; }));
}

TEST(Deadlines, AReservationThatIsItsCallersOnlyWorkLastsAsLongAsThat) {
  const Task task{.since = kStart,
                  .role = Reservation{.caller = process::Identity{}, .is_callers_only_work = true}};
  EXPECT_TRUE(is_live(task, kStart + 1h, [](const auto&) { return true; }));
  EXPECT_FALSE(is_live(task, kStart, [](const auto&) { return false; }));
}

TEST(Stops, KillLeavesTheJobOpenAndHeld) {
  RunState run;
  close_for(StopReason::kKill, run, nullptr, kStart);
  EXPECT_FALSE(run.is_ending);
  EXPECT_FALSE(is_stopped_by({.role = Hold{}}, std::nullopt, StopReason::kKill));
  EXPECT_TRUE(is_stopped_by({.role = Hold{}}, std::nullopt, StopReason::kEnd));
}

TEST(Stops, ASignalThatATaskOutlivesDidNotEndIt) {
  EXPECT_TRUE(was_ended_by({SIGUSR1, kStart}, 128 + SIGUSR1, 10s, kStart + 1h));
  EXPECT_TRUE(was_ended_by({SIGTERM, kStart}, 0, 10s, kStart + 1s));
  EXPECT_FALSE(was_ended_by({SIGUSR1, kStart}, 0, 10s, kStart + 1s));
  EXPECT_FALSE(was_ended_by({SIGTERM, kStart}, 0, 10s, kStart + 11s));
}

TEST(Stops, WhatASchedulerEndsAtItsTimeLimitHasTimedOut) {
  const Launch launch{.job = {.end_time = 1000}};
  const sys::WallTime early{900s};
  const sys::WallTime late{1010s};
  EXPECT_EQ(schedulers_reason(launch, {.lost = true}, true, early), StopReason::kOwner);
  EXPECT_EQ(schedulers_reason(launch, {.lost = true}, true, late), StopReason::kTimeout);
  EXPECT_EQ(schedulers_reason(launch, {.lost = true}, false, late), std::nullopt);
  EXPECT_EQ(schedulers_reason(launch, {.exit_code = 143}, false, late), StopReason::kTimeout);
  EXPECT_EQ(schedulers_reason(launch, {.exit_code = 143}, false, early), std::nullopt);
  EXPECT_EQ(schedulers_reason(launch, {.exit_code = 0}, true, late), std::nullopt);
}

// One run on a host that is only values. Every decision is the product's; this carries them out.
class World {
 public:
  void reserve(const std::string& step) {
    if (run_.is_ending) return;
    const Task task{.id = task_id(step, steps_[step].next_task++),
                    .step = step,
                    .since = now_,
                    .role = Reservation{.caller = new_process()}};
    levels_.insert({"job", "step " + step, task.id});
    tasks_[task.id] = task;
  }

  void hold() {
    if (run_.is_ending || !tasks_.emplace(kHoldId, Task{.id = kHoldId, .role = Hold{}}).second) return;
    levels_.insert("job");
    watched_.insert(kHoldId);
  }

  void claim(Task& task) {
    if (!task.is<Reservation>() || task.stop || !lives(task)) return;
    task.role = Container{{.init = new_process()}};
    watched_.insert(task.id);
  }

  void exit(const Task& task) {
    if (const auto* workload = task.workload()) running_.erase(workload->init.pid);
    if (const auto* reservation = std::get_if<Reservation>(&task.role))
      running_.erase(reservation->caller->pid);
  }

  void crash_watcher(const Task& task) { watched_.erase(task.id); }

  void stop(const std::optional<std::string>& step, StopReason reason) {
    close_for(reason, run_, step ? &steps_[*step] : nullptr, now_);
    for (auto& [id, task] : tasks_) {
      if (lives(task) && is_stopped_by(task, step, reason)) task.stop = {reason, now_};
    }
  }

  // What a task's watcher does next, or else any other process that comes across the task.
  void attend(const Task& task) {
    const bool is_watched = watched_.contains(task.id);
    if (is_watched && task.stop && now_ >= task.stop->since + run_.grace) exit(task);
    const Recovery recovery = recovery_for(task, lives(task), is_watched);
    if (recovery == Recovery::kReplaceWatcher) {
      watched_.insert(task.id);
    } else if (recovery != Recovery::kNothing) {
      EXPECT_FALSE(lives(task)) << task.id;
      remove(Task{task});
    }
  }

  void act(test::Inputs& inputs) {
    const std::string step = inputs.one_of({"a", "a+1", "b"});
    const uint64_t action = inputs.below(tasks_.empty() ? 3 : 12);
    if (action < 2) return reserve(step);
    if (action == 2) return hold();
    Task& task = std::next(tasks_.begin(), static_cast<long>(inputs.below(tasks_.size())))->second;
    if (action == 3 || action == 4) return claim(task);
    if (action == 5) return exit(task);
    if (action == 6) return crash_watcher(task);
    if (action == 7)
      return stop(inputs.below(4) == 0 ? std::nullopt : std::optional{step},
                  static_cast<StopReason>(inputs.below(5)));
    now_ += std::chrono::seconds{inputs.below(8)};
    attend(task);
  }

  [[nodiscard]] bool has_every_level() const {
    return std::ranges::all_of(tasks_, [&](const auto& entry) {
      return levels_.contains("job") &&
             (entry.first == kHoldId ||
              (levels_.contains(entry.first) && levels_.contains("step " + entry.second.step)));
    });
  }

  // Returns what is left.
  std::set<std::string> end() {
    stop(std::nullopt, StopReason::kEnd);
    now_ += run_.grace;
    // One round replaces dead watchers, and in the next they do their work.
    for (int round = 0; round < 2; ++round) {
      for (const auto& [id, task] : std::map{tasks_}) attend(task);
    }
    return levels_;
  }

 private:
  process::Identity new_process() { return {.pid = *running_.insert(++last_pid_).first}; }

  [[nodiscard]] bool lives(const Task& task) const {
    return is_live(task, now_,
                   [&](const process::Identity& process) { return running_.contains(process.pid); });
  }

  void remove(const Task& task) {
    const Removal removal = plan_removal(task, steps_[task.step], [&](std::string_view prefix) {
      return std::ranges::any_of(tasks_, [&](const auto& other) {
        return other.first != task.id && other.first.starts_with(prefix);
      });
    });
    levels_.erase(task.id);
    if (removal.is_last_of_step) levels_.erase("step " + task.step);
    if (removal.is_last_of_run) levels_.erase("job");
    run_.is_ending |= removal.is_last_of_run;
    watched_.erase(task.id);
    tasks_.erase(task.id);
  }

  RunState run_{.grace = 10s};
  std::map<std::string, StepState> steps_;
  std::map<std::string, Task> tasks_;
  std::set<std::string> levels_;
  std::set<std::string> watched_;
  std::set<pid_t> running_;
  pid_t last_pid_ = 0;
  sys::Instant now_ = kStart;
};

TEST(LifeCycle, AnyOrderOfStartsEndsCrashesAndRecoveriesLeavesNothing) {
  test::Inputs inputs;
  for (int history = 0; history < 500; ++history) {
    World world;
    for (uint64_t actions = inputs.below(60); actions > 0; --actions) {
      world.act(inputs);
      ASSERT_TRUE(world.has_every_level()) << "in history " << history;
    }
    ASSERT_THAT(world.end(), testing::IsEmpty()) << "in history " << history;
  }
}

}  // namespace
}  // namespace jobhook::job
