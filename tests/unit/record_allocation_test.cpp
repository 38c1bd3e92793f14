#include "lib/report/allocation.h"
#include "tests/unit/recording.h"

namespace jobhook::report {
namespace {

class Allocations : public test::WithRecords {
 protected:
  test::Recording step(const std::string& name, int code, sys::Duration ago, record::Watched watched = {},
                       const std::string& cluster = "one") {
    auto recording =
        start({.job = "slurm-7", .launcher = {{.system = "slurm", .job = "7", .cluster = cluster}}}, ago);
    recording.add(record::TaskStart{.step = name, .command = "sh", .watched = watched})
        .add(record::TaskEnd{.step = name, .task = 0, .exit_code = code})
        .end();
    return recording;
  }
};

TEST_F(Allocations, TheScriptDecidesTheOutcome) {
  step("batch", 0, 3h);
  step("0", 1, 2h);
  EXPECT_EQ(latest("slurm-7").outcome(), Outcome::kCompleted);
  EXPECT_EQ(latest("slurm-7").steps.front().name, "batch");
}

TEST_F(Allocations, ALaterStepLosesNothingOfAnEarlierCommand) {
  start({.job = "slurm-7",
         .limits = {.time_seconds = 60},
         .launcher = {{.system = "slurm", .job = "7", .cluster = "one"}},
         .fits = true},
        3h)
      .task()
      .add(record::History{"1:2 "})
      .add(record::Stop{.reason = record::StopReason::kTimeout})
      .end();
  step("0", 0, 2h);
  const RunRecord run = latest("slurm-7");
  EXPECT_TRUE(run.fits);
  EXPECT_EQ(run.history, "1:2 ");
  EXPECT_EQ(run.time_that_ran_out, 60);
}

TEST_F(Allocations, AnotherClustersJobIsAnotherRun) {
  step("batch", 1, 3h);
  step("batch", 0, 2h, {}, "two");
  const auto runs = find_runs(store(), "slurm-7", std::nullopt, 5);
  ASSERT_EQ(runs.size(), 2U);
  EXPECT_EQ(runs[0].outcome(), Outcome::kCompleted);
  EXPECT_EQ(runs[1].outcome(), Outcome::kFailed);
}

TEST_F(Allocations, AStepOrANodeWithNoRecordIsAdmittedTo) {
  step("batch", 0, 4h);
  step("1", 0, 3h);
  EXPECT_EQ(latest("slurm-7").unseen, "Step 0 left no record here, if it ran.");
  step("0", 0, 2h, {.hosts = 2});
  EXPECT_THAT(latest("slurm-7").unseen.value_or(""), testing::HasSubstr("ran on 2 nodes"));
  EXPECT_EQ(latest("slurm-7").outcome(), Outcome::kUnknown);
}

}  // namespace
}  // namespace jobhook::report
