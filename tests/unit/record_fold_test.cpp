#include "lib/report/document.h"
#include "lib/report/html.h"
#include "lib/report/markdown.h"
#include "lib/report/terminal.h"
#include "lib/report/verdict.h"
#include "tests/unit/recording.h"

namespace jobhook::test::folding {
namespace {

using namespace record;
using report::Outcome;

class Folding : public WithRecords {
 protected:
  [[nodiscard]] report::Verdict verdict() const {
    report::Verdict judged;
    judged.judge_every_run(store(), "j");
    return judged;
  }
};

TEST(Merging, KeepsTheAdoptedProcessesOfEveryHost) {
  std::vector<report::RunRecord> parts(2);
  for (report::RunRecord& part : parts) part.steps.emplace_back().adopted.emplace().processes.emplace(1);
  EXPECT_EQ(report::merge(parts).steps.at(0).adopted->processes->size(), 2U);
}

TEST_F(Folding, TheOutcomeIsTheFirstThatApplies) {
  const auto expect = [&](Outcome outcome, Recording& run) {
    const std::string before = sys::read_file(run.path()).value();
    run.end();
    EXPECT_EQ(latest().outcome(), outcome) << name_of(outcome);
    sys::replace_file(run.path(), before);
  };
  Recording run = start();
  expect(Outcome::kCompleted, run.task());
  expect(Outcome::kUnknown, run.task({.step = "s", .task = 1}));
  expect(Outcome::kFailed, run.task({.step = "s", .task = 2, .exit_code = 137}));
  expect(Outcome::kLost, run.task({.step = "s", .task = 3, .lost = true}));
  expect(Outcome::kCancelled, run.task({.step = "s", .task = 4, .stopped_by = StopReason::kOwner}));
  expect(Outcome::kOutOfMemory,
         run.add(OomKill{.step = "s", .task = 0, .killed_by = record::Killer::kKernel}));
  expect(Outcome::kTimeout, run.add(Stop{.step = "s", .reason = StopReason::kTimeout}));
}

TEST_F(Folding, AnEndThatStopsNoTaskCancelsNothing) {
  start()
      .task()
      .add(Stop{})
      .add(TaskEnd{.step = "extern", .stopped_by = StopReason::kEnd, .leftover_count = 2})
      .end();
  EXPECT_EQ(latest().outcome(), Outcome::kCompleted);
  EXPECT_EQ(latest().leftover_count(), 0);
}

TEST_F(Folding, ARunWithNoTaskIsNotCompleted) {
  start().end();
  EXPECT_EQ(latest().outcome(), Outcome::kUnknown);
  EXPECT_EQ(verdict().tasks, 0);
}

TEST_F(Folding, WorkIsSummedAndPeaksAreTheHighestSeen) {
  const auto used = [](uint64_t peak, double cpu) {
    return Usage{.memory = {.peak = peak}, .cpu = {cpu, 1}};
  };
  start()
      .task({.step = "a", .task = 0, .usage = used(10, 2)})
      .task({.step = "a", .task = 1, .usage = used(30, 3)})
      .add(UsageSoFar{.step = "a", .usage = {.memory = {.peak = 35}}})
      .add(UsageSoFar{.step = "extern", .usage = used(50, 1)})
      .add(TaskEnd{.step = "extern", .usage = used(5, 4)})
      .end({.memory = {.peak = 45}});
  const Json json = report::document(latest());
  EXPECT_EQ(json["steps"][0]["memory"]["peak"], 35);
  EXPECT_EQ(json["steps"][0]["cpu"]["user_seconds"], 5);
  EXPECT_EQ(json["memory"]["peak"], 50);
  EXPECT_EQ(json["cpu"], (Json{{"user_seconds", 9}, {"system_seconds", 3}}));
  EXPECT_EQ(json["io"]["read_chars"], nullptr);
  EXPECT_THAT(json["steps"][1]["tasks"], IsEmpty());
}

TEST_F(Folding, OfAnEventThatComesTwiceTheFirstCounts) {
  const Usage usage{.cpu = {2, 0}};
  start()
      .task({.step = "s", .task = 0, .exit_code = 0, .usage = usage})
      .task({.step = "s", .task = 0, .lost = true, .usage = usage})
      .end()
      .add(JobEnd{.lost = true});
  EXPECT_EQ(latest().outcome(), Outcome::kCompleted);
  EXPECT_EQ(latest().usage.cpu.user_seconds, 2);
}

TEST_F(Folding, AProcessThatBothTheKernelAndJobhookKillDiesOnce) {
  start()
      .add(OomKill{.step = "s", .pid = 7, .killed_by = record::Killer::kJobhook})
      .add(OomKill{.step = "s", .pid = 7, .killed_by = record::Killer::kKernel})
      .add(OomKill{.step = "s", .pid = 8, .killed_by = record::Killer::kKernel})
      .end();
  EXPECT_EQ(latest().oom_kills.size(), 2);
}

TEST_F(Folding, TheLimitIsTheOneAfterTheLastUpdate) {
  start({.limits = {.memory = 10}})
      .task()
      .add(Update{.memory = 30})
      .add(Update{.step = "s", .memory = 20})
      .end();
  const Json json = report::document(latest());
  EXPECT_EQ(json["memory"]["limit"], 30);
  EXPECT_EQ(json["steps"][0]["memory"]["limit"], 20);
}

TEST_F(Folding, ALocalRunWithNoEndIsLostUnlessItIsLive) {
  start({.run = "r"}).add(TaskStart{.step = "s"});
  EXPECT_EQ(latest().outcome(), Outcome::kLost);
  EXPECT_FALSE(latest().oom_kills_complete());
  EXPECT_TRUE(verdict().has_doubts);

  live.usage["r"] = {to_line(UsageSoFar{.step = "s", .task = 0, .usage = {.memory = {.peak = 9}}})};
  EXPECT_EQ(latest().outcome(), std::nullopt);
  EXPECT_EQ(latest().usage.memory.peak, 9);
  EXPECT_FALSE(verdict().has_doubts);
}

TEST_F(Folding, ARunThatStartedAfterTheLiveOnesWereListedIsNotLost) {
  live.as_of -= 1s;
  start({}, -500ms);
  EXPECT_EQ(latest().outcome(), std::nullopt);
}

TEST_F(Folding, ExitCodesAndStoppedTasksAreNoFindings) {
  start()
      .task({.step = "test", .task = 0, .exit_code = 2})
      .task({.step = "db", .task = 0, .exit_code = 137, .stopped_by = StopReason::kEnd, .leftover_count = 3})
      .end();
  EXPECT_THAT(verdict().reasons, IsEmpty());
}

TEST_F(Folding, AFindingInAnEarlierRunStillCounts) {
  start({.run = "old"}, 2h).task({.step = "s", .task = 0, .leftovers = {{12, "sleep"}}}).end();
  start().task().end();
  EXPECT_TRUE(verdict().has_findings);
  EXPECT_THAT(verdict().reasons, ElementsAre("Run old: Step s left 1 process running: sleep (pid 12)."));
}

TEST_F(Folding, AKillThatMayHaveBeenMissedIsADoubtAndNoFinding) {
  start().task({.step = "s", .task = 0, .exit_code = 137, .oom_kills_complete = false}).end();
  EXPECT_TRUE(verdict().has_doubts);
  EXPECT_FALSE(verdict().has_findings);
  EXPECT_EQ(latest().outcome(), Outcome::kFailed);
}

TEST_F(Folding, ADamagedLineIsSkippedWithAWarning) {
  const std::string path = start().text("{\"event\":\"oom_k").task().end().path();
  EXPECT_EQ(latest().outcome(), Outcome::kCompleted);
  EXPECT_THAT(latest().warnings, ElementsAre(HasSubstr("line 2 of " + path)));
  EXPECT_TRUE(verdict().has_doubts);
}

TEST_F(Folding, BlankLinesCarriageReturnsAndUnknownEventsAreNoDamage) {
  start().text("\r\n{\"event\":\"new\",\"time\":\"2026-01-01T00:00:00.000Z\"}\r\n").task().end();
  EXPECT_THAT(latest().warnings, IsEmpty());
}

TEST_F(Folding, HalfALineOfARunningJobIsAWriteInProgress) {
  start({.run = "r"}).text("{\"eve");
  live.usage["r"];
  EXPECT_THAT(latest().warnings, IsEmpty());
}

TEST_F(Folding, ANewerFormatIsRefusedByName) {
  const std::string path = start({.format = 2}).path();
  EXPECT_THAT(refusal([&] { return latest(); }), AllOf(HasSubstr(path), HasSubstr("format 2")));
  EXPECT_TRUE(verdict().has_doubts);
}

TEST_F(Folding, ALinkInPlaceOfARecordIsNotFollowed) {
  const std::string path = start().task().end().path();
  std::filesystem::rename(path, records.path("elsewhere"));
  std::filesystem::create_symlink(records.path("elsewhere"), path);
  EXPECT_THROW(std::ignore = latest(), sys::Error);
}

TEST_F(Folding, AnyDamageStillGivesEveryReport) {
  const std::string path =
      start({.limits = {.memory = 64 * kMiB, .time_seconds = 9}})
          .task({.step = "s", .task = 0, .exit_code = 139, .leftovers = {{1, "x"}}, .usage = {.cpu = {1, 2}}})
          .add(Samples{"s", 0, sys::format_time(live.as_of - 1h), {{10, 20, 30}, {2000, 900, 800}}})
          .add(OomKill{.step = "s", .limit_level = record::LimitLevel::kJob, .held = {{"s", 1}, {"t", 2}}})
          .end()
          .path();
  const std::string whole = sys::read_file(path).value();
  Inputs inputs;
  int warned = 0;
  for (int round = 0; round < 100; ++round) {
    sys::replace_file(path, inputs.damaged(whole));
    const std::string refused = refusal([&] {
      const report::RunRecord run = latest();
      warned += run.warnings.empty() ? 0 : 1;
      EXPECT_EQ(report::document(run)["state"], "ended");
      EXPECT_THAT(report::report_text(run, false), testing::StartsWith("Job "));
      EXPECT_THAT(report::report_markdown(run), testing::StartsWith("## Job "));
      EXPECT_THAT(report::report_html(run), AllOf(HasSubstr("<h1"), Not(HasSubstr("nan"))));
      return true;
    });
    EXPECT_THAT(refused, testing::AnyOf("", HasSubstr("newer jobhook")));
  }
  EXPECT_GT(warned, 50);
}

}  // namespace
}  // namespace jobhook::test::folding
