#include "lib/job/model/belonging.h"
#include "lib/report/scope.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

using namespace test;

Submission coming(Founder kind, config::Keys keys = {}) {
  keys.emplace("job", "ci");
  return {.request = config::parse_request(keys), .kind = kind};
}

RunState begun_by(Founder founder, const char* id = "a") {
  return {.job = "ci", .id = id, .founder = founder};
}

TEST(Belonging, AnotherCommandsRunIsJoinedOnlyByWhoKnowsOfIt) {
  const std::vector open{begun_by(Founder::kCommand)};
  Submission plain = coming(Founder::kCommand);
  EXPECT_EQ(run_to_join(plain, open), std::nullopt);
  EXPECT_EQ(run_to_join(plain, std::vector{begun_by(Founder::kHold)}), 0);
  EXPECT_EQ(run_to_join(plain, std::vector{begun_by(Founder::kContainer)}), 0);
  EXPECT_EQ(run_to_join(coming(Founder::kCommand, {{"step", "test"}}), open), 0);
  EXPECT_EQ(run_to_join(coming(Founder::kContainer), open), 0);
  EXPECT_THAT(refusal([&] { return run_to_join(coming(Founder::kHold), open); }),
              HasSubstr("already running"));
  plain.is_inherited = true;
  EXPECT_EQ(run_to_join(plain, open), 0);
}

TEST(Belonging, OfSeveralRunsNoneIsGuessed) {
  const std::vector open{begun_by(Founder::kCommand, "first"), begun_by(Founder::kCommand, "second")};
  Submission step = coming(Founder::kCommand, {{"step", "test"}});
  for (const char* word : {"first", "second", "--run"})
    EXPECT_THAT(refusal([&] { return run_to_join(step, open); }), HasSubstr(word));
  step.only_run = "ci.second";
  EXPECT_EQ(run_to_join(step, open), 1);
  step.only_run = "ci.old";
  EXPECT_THAT(refusal([&] { return run_to_join(step, open); }), HasSubstr("has ended"));
  EXPECT_THAT(refusal([&] { return run_to_join(step, {}); }), HasSubstr("has ended"));
}

TEST(Belonging, OnlyWhatACommandMayHaveStartedDependsOnIt) {
  Submission container = coming(Founder::kContainer);
  EXPECT_TRUE(is_dependent(container, begun_by(Founder::kCommand)));
  EXPECT_FALSE(is_dependent(container, begun_by(Founder::kContainer)));
  container.is_inherited = true;
  EXPECT_FALSE(is_dependent(container, begun_by(Founder::kCommand)));
  container.parent = "0+0";
  EXPECT_TRUE(is_dependent(container, begun_by(Founder::kContainer)));
  EXPECT_FALSE(is_dependent(container, begun_by(Founder::kHold)));
}

TEST(Belonging, AParentsStepIsJoinedIfItMeansSomethingAndItsLimitsWillDo) {
  StepState step{.name = "0", .is_numbered = true};
  EXPECT_FALSE(joins_parents_step({}, step));
  EXPECT_TRUE(joins_parents_step({}, {.name = "align"}));
  step.requested.memory = 100;
  EXPECT_TRUE(joins_parents_step({}, step));
  EXPECT_TRUE(joins_parents_step({.step_limits = {.memory = 100}}, step));
  EXPECT_FALSE(joins_parents_step({.step_limits = {.memory = 50}}, step));
}

TEST(Belonging, AfterItsJobOnlyAUserStartsAContainer) {
  EXPECT_FALSE(still_belongs({.starter = Starter::kUser}));
  EXPECT_FALSE(still_belongs({.is_released = true}));
  EXPECT_TRUE(still_belongs({}));
  EXPECT_TRUE(still_belongs({.is_released = true, .starter = Starter::kRestartPolicy}));
  EXPECT_TRUE(still_belongs({.names_job = true, .starter = Starter::kUser}));
  EXPECT_TRUE(still_belongs({.run_exists = true, .starter = Starter::kUser}));
}

TEST(Belonging, AContainerThatRanWhenTheJobBeganIsAnothers) {
  const RunState run{.began_at = 100s};
  const auto ran = [&](sys::Duration from, sys::Duration until) {
    return has_run_outside({false, sys::WallTime{from}, sys::WallTime{until}}, run);
  };
  EXPECT_TRUE(ran(50s, 101s));
  EXPECT_FALSE(ran(50s, 99s));
  EXPECT_FALSE(ran(101s, 102s));
  EXPECT_FALSE(has_run_outside({}, run));
  EXPECT_TRUE(has_run_outside({.is_running = true}, run));
}

TEST(Belonging, ACommandAnswersForWhatIsBeneathItAndTheFirstAlsoForWhatNobodyClaims) {
  using Reach = record::Scope::Reach;
  report::RunRecord run;
  const auto add = [&](const char* step, bool is_owner, std::optional<record::TaskName> parent) {
    run.steps.push_back(
        {.name = step,
         .tasks = {{.start = {.step = step, .parent = std::move(parent), .is_owner = is_owner}}}});
    run.oom_kills.push_back({{.step = step, .task = 0}});
  };
  add("first", true, std::nullopt);
  add("second", true, std::nullopt);
  add("child", false, {{"second", 0}});
  add("grandchild", false, {{"child", 0}});
  add("annotated", false, std::nullopt);
  const auto killed = [&](const char* step, Reach reach) {
    std::vector<std::string> steps;
    for (const report::Kill& kill : report::narrowed(run, {{step, 0}, reach}).oom_kills)
      steps.push_back(kill.step);
    return steps;
  };
  EXPECT_THAT(killed("first", Reach::kBeneathAndUnclaimed), ElementsAre("first", "annotated"));
  EXPECT_THAT(killed("second", Reach::kBeneath), ElementsAre("second", "child", "grandchild"));
  EXPECT_EQ(killed("first", Reach::kJob).size(), 5);
}

}  // namespace
}  // namespace jobhook::job
