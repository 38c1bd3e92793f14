#include "lib/report/ci_forms.h"
#include "lib/report/findings.h"
#include "tests/unit/recording.h"

namespace jobhook::test::outcomes {
namespace {

using record::StopReason;
using report::Outcome;

// Each task is in a step of its own name.
class Outcomes : public WithRecords {
 protected:
  void command(const std::string& name, bool is_owner = true, bool is_nested = false) {
    run.add(record::TaskStart{.step = name, .command = name, .is_owner = is_owner, .is_nested = is_nested});
  }
  void container(const std::string& name, const record::TaskNames& names = {}) {
    run.add(record::TaskStart{names, name, 0, name});
  }
  void exits(const std::string& name, std::optional<int> code, sys::Duration after = 1s) {
    run.add(record::TaskEnd{.step = name, .task = 0, .exit_code = code}, after);
  }
  void stopped(const std::string& name, StopReason reason) {
    run.add(record::TaskEnd{.step = name, .task = 0, .exit_code = 143, .stopped_by = reason});
  }
  std::optional<Outcome> outcome() {
    run.end();
    return latest().outcome();
  }

  Recording run = start();
};

TEST_F(Outcomes, ACommandThatPassesIsNotFailedByItsContainers) {
  command("test");
  for (const auto& [name, code] : {std::pair{"a", std::optional{137}}, {"b", 1}, {"c", std::nullopt}}) {
    container(name);
    exits(name, code);
  }
  exits("test", 0);
  EXPECT_EQ(outcome(), Outcome::kCompleted);
  EXPECT_THAT(report::report_github(latest()), Not(HasSubstr("::error")));
  EXPECT_THAT(report::report_junit(latest()), Not(HasSubstr("<failure")));
  EXPECT_THAT(report::explanation(latest()), ElementsAre("Its command exited with code 0."));
}

TEST_F(Outcomes, ACommandThatFailsIsExplainedByAContainerThatFailedAndNotByOneThatItStopped) {
  command("test");
  container("db");
  container("app");
  exits("app", 2);
  exits("db", 137);
  exits("test", 1);
  EXPECT_EQ(outcome(), Outcome::kFailed);
  EXPECT_THAT(report::failures(latest()),
              ElementsAre("Step test exited with code 1.", "Step app exited with code 2."));
}

TEST_F(Outcomes, WhatIsStoppedBecauseTheOwnerHasFinishedChangesNothing) {
  command("test");
  container("db");
  command("server", false, true);
  stopped("db", StopReason::kOwner);
  exits("test", 0);
  stopped("server", StopReason::kOwner);
  EXPECT_EQ(outcome(), Outcome::kCompleted);
}

TEST_F(Outcomes, AnEndAfterFailedTestsLeavesThemFailed) {
  container("db");
  command("test", false);
  exits("test", 1);
  stopped("db", StopReason::kEnd);
  EXPECT_EQ(outcome(), Outcome::kFailed);
}

TEST_F(Outcomes, ASignalCancelsTheJobWhateverItsContainersDid) {
  command("test");
  container("app");
  exits("app", 1);
  stopped("test", StopReason::kSignal);
  EXPECT_EQ(outcome(), Outcome::kCancelled);
}

TEST_F(Outcomes, InAHeldJobACommandIsAServiceIfItIsAKnownServer) {
  command("server", false);
  command("test", false);
  exits("test", 0);
  run.add(record::BeforeStop{"server", 0, {{{.pid = 2, .name = "redis-server"}, "S"}}});
  stopped("server", StopReason::kEnd);
  EXPECT_EQ(outcome(), Outcome::kCompleted);
}

TEST_F(Outcomes, AContainerThatFailsBesideACommandThatOnlyServesFailsTheJob) {
  command("server", false);
  container("test");
  exits("test", 1);
  run.add(record::BeforeStop{"server", 0, {{{.pid = 2, .name = "redis-server"}, "S"}}});
  stopped("server", StopReason::kEnd);
  EXPECT_EQ(outcome(), Outcome::kFailed);
}

TEST_F(Outcomes, AnyOtherCommandIsCancelledThoughALaterOneHasPassed) {
  command("tests", false);
  command("lint", false);
  exits("lint", 0);
  run.add(record::BeforeStop{"tests", 0, {{{.pid = 2, .name = "node"}, "S"}}});
  stopped("tests", StopReason::kOwner);
  EXPECT_EQ(outcome(), Outcome::kCancelled);
  EXPECT_THAT(report::report_github(latest()), HasSubstr("::warning title=Job j%3A cancelled"));
  EXPECT_THAT(report::report_junit(latest()),
              AllOf(HasSubstr(R"(skipped="1")"), HasSubstr("<skipped message")));
}

TEST_F(Outcomes, AContainerOfTestsIsNoService) {
  container("tests");
  container("lint");
  exits("lint", 0);
  run.add(record::BeforeStop{"tests", 0, {{{.pid = 2, .name = "npm", .argv = {{"npm test"}}}, "S"}}});
  stopped("tests", StopReason::kEnd);
  EXPECT_EQ(outcome(), Outcome::kCancelled);
}

TEST_F(Outcomes, AScriptThatFallsBackOnAnotherCommandHasPassed) {
  command("script");
  command("first", false, true);
  exits("first", 1);
  exits("script", 0);
  EXPECT_EQ(outcome(), Outcome::kCompleted);
}

TEST_F(Outcomes, AScriptIsNoServiceOfWhatItHasStarted) {
  command("script", false);
  command("first", false, true);
  exits("first", 0);
  stopped("script", StopReason::kEnd);
  EXPECT_EQ(outcome(), Outcome::kCancelled);
}

TEST_F(Outcomes, WorkThatBeganAfterTheLastCommandIsWorkOfItsOwn) {
  command("prepare", false);
  exits("prepare", 0);
  container("work");
  stopped("work", StopReason::kEnd);
  EXPECT_EQ(outcome(), Outcome::kCancelled);
}

TEST_F(Outcomes, ATaskThatWasStillAtWorkIsNoService) {
  container("long");
  container("short");
  exits("short", 0);
  run.add(record::BeforeStop{"long", 0, {{{}, "R"}}});
  stopped("long", StopReason::kEnd);
  EXPECT_EQ(outcome(), Outcome::kCancelled);
}

TEST_F(Outcomes, APodSucceedsAfterARetryAndWithASidecarThatIsTerminated) {
  container("side", {.name = "side", .pod = "p"});
  container("first", {.name = "main", .pod = "p"});
  exits("first", 1);
  container("second", {.name = "main", .pod = "p"});
  exits("second", 0);
  exits("side", 143);
  EXPECT_EQ(outcome(), Outcome::kCompleted);
}

TEST_F(Outcomes, AContainerThatIsKilledLongAfterTheOthersHasFailed) {
  container("long", {.name = "long", .pod = "p"});
  container("short", {.name = "short", .pod = "p"});
  exits("short", 0);
  exits("long", 143, 10min);
  EXPECT_EQ(outcome(), Outcome::kFailed);
}

}  // namespace
}  // namespace jobhook::test::outcomes
