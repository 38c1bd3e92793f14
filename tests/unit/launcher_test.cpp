#include "lib/launcher/launcher.h"

#include "lib/launcher/slurm.h"
#include "lib/sys/file.h"
#include "tests/unit/property.h"

namespace jobhook::launcher {
namespace {

constexpr const char* kSlurmV2 = "/system.slice/slurmstepd.scope/job_12/step_3/user/task_1";

TEST(Launcher, BelievesSlurmsCgroupOverAnInheritedVariable) {
  const Job job = detect({"slurm"}, {"SLURM_JOB_ID=7", "SLURM_STEP_ID=0"}, kSlurmV2).value();
  EXPECT_EQ(job.name, "slurm-12");
  EXPECT_EQ(job.step, "3");
  EXPECT_EQ(job.rank, "1");
  EXPECT_EQ(job.job_cgroup, "/system.slice/slurmstepd.scope/job_12");
}

TEST(Launcher, ReadsSlurmsCgroupOnV1) {
  EXPECT_EQ(detect({"slurm"}, {}, "/slurm_n1/uid_5/job_9/step_batch/task_0").value().step, "batch");
}

TEST(Launcher, IgnoresASystemThatTheSettingDoesNotName) {
  EXPECT_FALSE(detect({"pbs"}, {"SLURM_JOB_ID=7"}, kSlurmV2));
}

TEST(Launcher, TakesNoCgroupOfJobhooksForSlurms) {
  EXPECT_FALSE(is_scheduler_cgroup("/jobhook/uid_0/job_slurm-12.abc/step_3/task_0"));
}

TEST(Launcher, GivesTheSameJobAmongAnyOtherVariables) {
  test::Inputs inputs;
  for (int i = 0; i < 500; ++i) {
    const std::vector<std::string> environment{"X" + inputs.bytes(20), "CI_JOB_IDS=1", "CI_JOB_ID=44",
                                               "GITLAB_CI=true", inputs.bytes(20)};
    EXPECT_EQ(detect({"slurm", "gitlab-ci"}, environment, inputs.bytes(30)).value().name, "gitlab-44");
  }
}

TEST(Launcher, TakesTheIdFromTheEnvironmentWhereSlurmsCgroupHasNone) {
  const Job job = detect({"slurm"}, {"SLURM_JOB_ID=7"},
                         "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0")
                      .value();
  EXPECT_EQ(job.name, "slurm-7");
  EXPECT_EQ(job.job_cgroup, "/system.slice/slurmstepd.scope/sEKNKTV3WPV500");
}

TEST(Launcher, FindsTheScriptOfFluxBatchAndPrefersAJobWithinIt) {
  EXPECT_EQ(detect({"flux"}, {"FLUX_ENCLOSING_ID=f1"}, "").value().name, "flux-f1");
  EXPECT_EQ(detect({"flux"}, {"FLUX_ENCLOSING_ID=f1", "FLUX_JOB_ID=f2"}, "").value().name, "flux-f2");
}

TEST(Launcher, FindsHTCondorsLimitOnTheSliceAboveItsScope) {
  const test::Scratch scratch;
  sys::replace_file(scratch.path() + "/ad", "ClusterId = 4\n");
  const std::vector<std::string> environment{"_CONDOR_JOB_AD=" + scratch.path() + "/ad"};
  const std::string slot = "/system.slice/htcondor/slot1";
  EXPECT_EQ(detect({"htcondor"}, environment, slot + ".slice/slot1.scope").value().job_cgroup,
            slot + ".slice");
  EXPECT_EQ(detect({"htcondor"}, environment, slot + ".scope").value().job_cgroup, slot + ".scope");
}

TEST(SlurmStep, HasACgroupWithoutItsDaemonWhereThereIsOne) {
  EXPECT_EQ(cgroup_of_tasks(kSlurmV2), "/system.slice/slurmstepd.scope/job_12/step_3/user");
  EXPECT_EQ(cgroup_of_tasks("/slurm/uid_5/job_9/step_batch/task_0"), "/slurm/uid_5/job_9/step_batch");
  EXPECT_EQ(cgroup_of_tasks("/system.slice/slurmd.service"), "");
}

TEST(SlurmStep, IsJudgedByItsOwnJobsLine) {
  const char* listing = "8 RUNNING None\n9 COMPLETING TimeLimit\n7 COMPLETING None\n";
  EXPECT_EQ(verdict_in(listing, "8"), SlurmVerdict::kGoesOn);
  EXPECT_EQ(verdict_in(listing, "9"), SlurmVerdict::kTimedOut);
  EXPECT_EQ(verdict_in(listing, "7"), SlurmVerdict::kEnded);
  EXPECT_EQ(verdict_in("", "7"), SlurmVerdict::kUnknown);
  EXPECT_EQ(parse_slurm_time("1-02:03:04\n"), std::chrono::seconds{93784});
  EXPECT_EQ(parse_slurm_time("UNLIMITED"), std::nullopt);
}

TEST(SlurmStep, IsReadWholeOrRefused) {
  std::string description = "7|5|6|12|0|1|2|0::/x|1|6|1|99|2|a||1|SLURM_JOB_ID=3|";
  std::ranges::replace(description, '|', '\0');
  const SlurmStep step = SlurmStep::parse(description);
  EXPECT_EQ(step.arguments, (std::vector<std::string>{"a", ""}));
  EXPECT_EQ(step.job("").name, "slurm-12");
  test::Inputs inputs;
  int refused = 0;
  for (int i = 0; i < 2000; ++i) {
    try {
      EXPECT_FALSE(SlurmStep::parse(inputs.damaged(description)).pids.empty());
    } catch (const sys::Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace jobhook::launcher
