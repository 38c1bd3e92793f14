#include <gmock/gmock.h>

#include <csignal>

#include "lib/job/model/oom.h"
#include "lib/job/model/sampling.h"
#include "lib/job/model/tree.h"

namespace jobhook::job {
namespace {

RunState run_with_memory(uint64_t memory) {
  RunState run{.tree = Tree{.job = "/jobhook/uid_0/job_a.1"}};
  run.memory = memory;
  return run;
}

using record::LimitLevel;

std::string levels_over(const RunState& run, const Memory& step, LimitContext around = {}) {
  around.step_limits.try_emplace("a");
  std::string over;
  for (const LevelTotal& total : level_totals(run, {step, {{"a", step}}}, around))
    over += total.headroom() < 0 ? record::name_of(total.level) : "";
  return over;
}

TEST(SampledLimits, TheKernelHasASecondToKillInATaskThatHoldsNearlyAll) {
  constexpr uint64_t kMiB = 1 << 20;
  const auto relieves = [](const LevelTotal& total, uint64_t capped, sys::Duration time_over) {
    return level_to_relieve(
               {total}, [&](const LevelTotal&) { return capped; }, time_over)
        .has_value();
  };
  const LevelTotal job{LimitLevel::kJob, std::nullopt, {.used = 101 * kMiB}, {.memory = 100 * kMiB}};
  EXPECT_FALSE(relieves(job, 90 * kMiB, 900ms));
  EXPECT_TRUE(relieves(job, 90 * kMiB, 1s));
  EXPECT_TRUE(relieves(job, 80 * kMiB, 0s));
  EXPECT_TRUE(relieves({LimitLevel::kJob, std::nullopt, {.used = 9 * kMiB}, {.memory = 8 * kMiB}}, 0, 0s));
}

TEST(SampledLimits, OneLevelsWaitHidesNoOthersBreach) {
  constexpr uint64_t kMiB = 1 << 20;
  const std::vector<LevelTotal> totals{{LimitLevel::kStep, "a", {.used = 51 * kMiB}, {.memory = 50 * kMiB}},
                                       {LimitLevel::kStep, "b", {.used = 99 * kMiB}, {.memory = 50 * kMiB}}};
  const auto capped = [](const LevelTotal& total) { return total.step == "a" ? 50 * kMiB : 0; };
  EXPECT_EQ(level_to_relieve(totals, capped, 0s).value().step, "b");
}

TEST(SampledLimits, CacheNeverCountsAndSwapOnlyBeyondItsAllowance) {
  RunState run = run_with_memory(100);
  run.requested.swap = 20;
  EXPECT_EQ(levels_over(run, {.used = 100, .cache = 900, .swap = 20}), "");
  EXPECT_EQ(levels_over(run, {.used = 100, .swap = 21}), "job");
  EXPECT_EQ(levels_over(run, {.used = 101}, {.step_limits = {{"a", {.memory = 50}}}}), "stepjob");
}

TEST(SampledLimits, OnlyTheLargestJobPaysForTheUsersCap) {
  const RunState run{.user_memory = 100};
  EXPECT_EQ(levels_over(run, {.used = 60}, {.other_jobs = {.used = 70}, .largest_other_job = 35}), "user");
  EXPECT_EQ(levels_over(run, {.used = 60}, {.other_jobs = {.used = 70}, .largest_other_job = 70}), "");
}

TEST(SampledLimits, ASchedulersLimitIsLeftToTheKernelUnlessSomeTaskIsOutside) {
  RunState run = run_with_memory(100);
  run.allocation = {"/slurm/job_1", 100};
  EXPECT_EQ(levels_over(run, {.used = 150}, {.is_within_allocation = true}), "");
  EXPECT_EQ(levels_over(run, {.used = 150}, {.is_within_allocation = false}), "job");
  run.memory = 99;
  EXPECT_EQ(levels_over(run, {.used = 150}, {.is_within_allocation = true}), "job");
}

TEST(SampledLimits, TheVictimIsTheLargestUnlessAnEarlierOneIsStillDying) {
  std::vector<Candidate> candidates{{{.state = 'S'}, 10}, {{.state = 'R'}, 30}, {{.state = 'S'}, 20}};
  EXPECT_EQ(choose_victim(candidates), 1);
  candidates[1].stat.wait_status = SIGKILL;
  EXPECT_EQ(choose_victim(candidates), std::nullopt);
  candidates[1].stat.state = 'D';
  EXPECT_EQ(choose_victim(candidates), 2);
}

TEST(OomAttribution, AKillGoesToTheLevelThatTheLogNames) {
  const RunState run = run_with_memory(100);
  const Task task{.step = "s",
                  .number = 0,
                  .level = task_path(*run.tree, "s", 0),
                  .role = Container{{.placement = {.row = InJob{}}}}};
  const auto levels = oom_levels(run, task, task.level + "/c1");
  const auto level_of = [&](const std::optional<std::string>& cgroup) {
    return limit_level(run, levels, level_containing(levels, cgroup), {});
  };
  EXPECT_EQ(level_of(task.level + "/c1/nested"), LimitLevel::kContainer);
  EXPECT_EQ(level_of(step_path(*run.tree, "s")), LimitLevel::kStep);
  EXPECT_EQ(level_of(run.tree->job), LimitLevel::kJob);
  EXPECT_EQ(level_of("/jobhook"), LimitLevel::kOutside);
  EXPECT_EQ(level_of(std::nullopt), LimitLevel::kOutside);
}

TEST(OomAttribution, ACopiedLimitIsStillItsOwners) {
  RunState run = run_with_memory(100 << 20);
  run.tree->copied.memory = 50 << 20;
  EXPECT_EQ(limit_level(run, {{LimitLevel::kOutside}, {LimitLevel::kJob}}, 1, {}), LimitLevel::kOutside);
  const Mirror cap{.written = Limits{.memory = 40 << 20}, .level = LimitLevel::kStep};
  EXPECT_EQ(limit_level(run, {{LimitLevel::kOutside}, {LimitLevel::kContainer, "/c", 40 << 20}}, 1, cap),
            LimitLevel::kStep);
  EXPECT_EQ(limit_level(run, {{LimitLevel::kOutside}, {LimitLevel::kContainer, "/c", 30 << 20}}, 1, cap),
            LimitLevel::kContainer);
}

TEST(OomAttribution, TheVictimsStepHadWhatTheOthersHadNot) {
  const record::OomKill kill{.step = "test", .limit_level = record::LimitLevel::kJob, .limit = 100};
  EXPECT_EQ(used_before({}, kill, {{"db", 30}, {"test", 1}}),
            (std::map<std::string, uint64_t>{{"db", 30}, {"test", 70}}));
}

TEST(OomAttribution, TheRecordIsCompleteOnlyWithAWitness) {
  EXPECT_TRUE(are_oom_kills_complete({.has_counter = true}, {.exit_code = 137}));
  EXPECT_TRUE(are_oom_kills_complete({.other_kills_nearby = 0}, {.exit_code = 137}));
  EXPECT_TRUE(are_oom_kills_complete({.explains_every_event = true}, {.exit_code = 0}));
  EXPECT_FALSE(are_oom_kills_complete({.explains_every_event = true}, {.exit_code = 137}));
  EXPECT_FALSE(are_oom_kills_complete({.other_kills_nearby = 1}, {.exit_code = 0}));
}

}  // namespace
}  // namespace jobhook::job
