#include "lib/launcher/launcher.h"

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

}  // namespace
}  // namespace jobhook::launcher
