#include "lib/config/request.h"
#include "lib/job/model/admission.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

using namespace test;

Submission asking(config::Keys keys) {
  keys.emplace("job", "ci");
  return {.request = config::parse_request(keys)};
}

std::string why_refused(const Submission& submission, const RunState& run) {
  return refusal([&] { refuse_unless_it_joins(submission, run); });
}

TEST(Admission, ALaterTaskMayNameTheSameLimitsOrNone) {
  const config::Keys keys{
      {"job.memory", "64M"}, {"job.time", "1m"}, {"job.pids", "9"}, {"job.cpus", "1.5"}, {"job.shm", "1M"}};
  const RunState run = new_run({}, asking(keys));
  EXPECT_EQ(why_refused(asking(keys), run), "");
  EXPECT_EQ(why_refused(asking({{"job.swap", "0"}}), run), "");
  for (const auto& [key, value] : keys)
    EXPECT_THAT(why_refused(asking({{key, "2" + value}}), run), HasSubstr("is running with " + key));
}

TEST(Admission, AfterAnUpdateBothLimitsWillDo) {
  RunState run = new_run({}, asking({{"job.memory", "64M"}}));
  run.memory = 128 << 20;
  EXPECT_EQ(why_refused(asking({{"job.memory", "64M"}}), run), "");
  EXPECT_EQ(why_refused(asking({{"job.memory", "128M"}}), run), "");
  EXPECT_THAT(why_refused(asking({{"job.memory", "96M"}}), run), HasSubstr("128 MiB"));
}

TEST(Admission, ALimitComesFromTheTaskThenTheDefaultsThenTheScheduler) {
  Submission submission = asking({});
  submission.launch = Launch{.job_limits = {.memory = 3 << 20}};
  const config::Settings defaults{.defaults = {{"job.memory", "2M"}}};
  EXPECT_EQ(new_run({}, submission).memory, 3 << 20);
  EXPECT_EQ(new_run(defaults, submission).memory, 2 << 20);
  submission.request.job_limits.memory = 1 << 20;
  EXPECT_EQ(new_run(defaults, submission).memory, 1 << 20);
}

TEST(Admission, ANestedStepGetsNoMoreThanItsCallers) {
  Submission submission = asking({{"step.memory", "8M"}});
  submission.step_ceiling = 4 << 20;
  EXPECT_EQ(new_step({}, submission, "inner").memory, 4 << 20);
}

TEST(Admission, AStoppedStepTakesNoMoreTasks) {
  EXPECT_THAT(refusal([] { refuse_unless_it_joins(asking({}), "a", {.name = "a", .is_stopped = true}); }),
              HasSubstr("was stopped"));
}

TEST(Admission, TheCapIsTheTightestLevels) {
  RunState run = new_run({.user_memory = 8 << 20}, asking({{"job.memory", "16M"}}));
  const StepState step = new_step({}, asking({{"step.memory", "4M"}}), "a");
  EXPECT_EQ(cap_of(run, {}).level, record::LimitLevel::kUser);
  EXPECT_EQ(cap_of(run, step).level, record::LimitLevel::kStep);
  run.memory = 2 << 20;
  EXPECT_EQ(cap_of(run, step).level, record::LimitLevel::kJob);
  EXPECT_EQ(cap_of(run, step).limits.memory, 2 << 20);
}

}  // namespace
}  // namespace jobhook::job
