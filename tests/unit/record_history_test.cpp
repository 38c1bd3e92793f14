#include <filesystem>

#include "lib/report/retention.h"
#include "tests/unit/recording.h"

namespace jobhook::test::history {
namespace {

using namespace record;
using report::Outcome;
using testing::UnorderedElementsAre;

std::vector<std::string> ids_in(const report::RunRecord& run) {
  std::vector<std::string> ids;
  for (const report::RunRecord& part : run.hosts()) ids.push_back(part.id);
  return ids;
}

class Runs : public WithRecords {
 protected:
  std::vector<std::string> listed(const report::Selection& selection = {}) {
    std::vector<std::string> ids;
    report::each_run(store(), selection, complain, [&](const report::RunRecord& run) {
      ids.push_back(run.id);
      return true;
    });
    return ids;
  }

  std::vector<std::string> complaints;
  report::Complain complain = [this](const std::string& why) { complaints.push_back(why); };
};

TEST_F(Runs, AreListedNewestFirstAcrossJobs) {
  start({.job = "a", .run = "1"}, 4h).end();
  start({.job = "b", .run = "2"}, 3h).end();
  start({.job = "a", .run = "3"}, 2h).end();
  start({.job = "b", .run = "4"}, 1h).end();
  EXPECT_THAT(listed(), ElementsAre("4", "3", "2", "1"));
  EXPECT_THAT(listed({.job = "a"}), ElementsAre("3", "1"));
  EXPECT_THAT(listed({.since = live.as_of - 210min, .until = live.as_of - 90min}), ElementsAre("3", "2"));
  EXPECT_THAT(listed({.latest_of_each_job = true}), ElementsAre("4", "3"));
}

TEST_F(Runs, ThatAreNotAskedForAreNotRead) {
  start({.format = 9}, 3h);
  start({.run = "middle"}, 2h).end();
  start({.run = "new"}).end();
  EXPECT_EQ(latest().id, "new");
  EXPECT_EQ(report::find_run(store(), "j", "middle").value().id, "middle");
  EXPECT_THAT(listed({.since = live.as_of - 150min}), ElementsAre("new", "middle"));
  EXPECT_THAT(complaints, IsEmpty());
  EXPECT_THAT(listed(), ElementsAre("new", "middle"));
  EXPECT_THAT(complaints, ElementsAre(HasSubstr("format 9")));
}

TEST_F(Runs, OfAMistypedJobSuggestItsRealName) {
  start({.job = "nightly build/42"}).end();
  start({.job = "ci"}).end();
  EXPECT_EQ(report::suggest_job(store(), "nightly biuld/42"), "; did you mean \"nightly build/42\"?");
}

TEST_F(Runs, OnSeveralHostsAreSummed) {
  for (const char* host : {"a", "b"}) {
    start({.host = host, .limits = {.memory = 100}})
        .task({.step = "s", .task = 0, .exit_code = 0, .usage = {.memory = {.peak = 30}, .cpu = {2, 0}}})
        .end();
  }
  const report::RunRecord run = latest();
  EXPECT_EQ(run.limits.memory, 200);
  EXPECT_EQ(run.usage.memory.peak, 60);
  EXPECT_EQ(run.usage.cpu.user_seconds, 4);
  ASSERT_EQ(run.steps.size(), 1);
  EXPECT_EQ(run.steps[0].tasks.size(), 2);
  EXPECT_EQ(run.parts.at(1).usage.memory.peak, 30);
}

TEST_F(Runs, ArePairedInEachHostsOwnOrderDespiteSkew) {
  start({.run = "a1", .host = "a"}, 60min).task().end();
  start({.run = "a2", .host = "a"}, 59min).task().end();
  start({.run = "b1", .host = "b"}, 63min).task().end();
  start({.run = "b2", .host = "b"}, 62min).task().end();
  start({.run = "c0", .host = "c"}, 80min).task().end();
  EXPECT_THAT(ids_in(latest()), ElementsAre("a2", "b2"));
  EXPECT_NEAR(latest().seconds(), 3, 0.01);
  EXPECT_THAT(ids_in(report::find_run(store(), "j", "b1").value()), ElementsAre("a1", "b1"));
  EXPECT_THAT(listed(), ElementsAre("a2", "a1", "c0"));
}

TEST_F(Runs, OfOneSchedulerJobAreMergedWhateverTheClocksSay) {
  start({.run = "a", .host = "a", .launcher = Launcher{"slurm", "7"}}, 1h).end();
  start({.run = "b", .host = "b", .launcher = Launcher{"slurm", "7"}}, 30h).end().backdate();
  start({.run = "c", .host = "c", .launcher = Launcher{"slurm", "6"}}, 1h + 1s).end();
  EXPECT_THAT(ids_in(latest()), ElementsAre("a", "b"));
}

TEST_F(Runs, OnAnotherHostGoOnUntilItFallsSilent) {
  start({.host = "a"}).task().end();
  Recording silent = start({.host = "b"}, 61min).add(TaskStart{.step = "s"});
  EXPECT_EQ(latest().outcome(), std::nullopt);
  silent.backdate();
  EXPECT_EQ(latest().outcome(), Outcome::kLost);
  EXPECT_EQ(latest().parts.at(0).outcome(), Outcome::kCompleted);
}

TEST_F(Runs, AreShownWithoutAHostWhoseFormatIsNewer) {
  start({.run = "a", .host = "a"}).task().end();
  start({.format = 2, .host = "b"}, 61min);
  EXPECT_THAT(latest().warnings, ElementsAre(HasSubstr("format 2")));
  EXPECT_FALSE(latest().oom_kills_complete());
}

TEST_F(Runs, ExpireByTheirEndAndNeverWhileTheyMayBeRunning) {
  const std::string expired = start({.job = "expired"}, 50h).end().path();
  start({.job = "lost here"}, 50h);
  start({.job = "long dead", .host = "b"}, 500h).backdate();
  start({.job = "long", .run = "long"}, 50h).add(JobEnd{}, 49h);
  start({.job = "live", .run = "live"}, 50h).backdate();
  start({.job = "cut off", .run = "cut-off", .host = "b"}, 50h).backdate();
  const std::string newer = start({.format = 2, .job = "newer"}, 50h).path();
  live.usage["live"];

  EXPECT_EQ(report::remove_older(store(), live.as_of - 24h, complain).records, 3);
  EXPECT_THAT(complaints, ElementsAre(HasSubstr(newer)));
  EXPECT_THAT(listed(), UnorderedElementsAre("long", "live", "cut-off"));
  EXPECT_TRUE(sys::exists(newer));
  EXPECT_FALSE(sys::exists(sys::parent_of(expired)));
}

std::string trace_of(const std::string& record) {
  return std::filesystem::path{record}.replace_extension(".trace");
}

TEST_F(Runs, TakeTheirTracesWithThemWhenTheyExpire) {
  const std::string old = start({}, 50h).end().path();
  const std::string recent = start({.run = "recent"}).end().path();
  for (const std::string& record : {old, recent}) {
    std::filesystem::create_directories(trace_of(record) + "/kernel");
    std::ofstream{trace_of(record) + "/metadata"} << "123";
    std::ofstream{trace_of(record) + "/kernel/cpu0"} << "4567";
  }
  EXPECT_THAT(store().entries("j"), testing::SizeIs(2));
  EXPECT_EQ(latest().id, "recent");

  const uint64_t bytes = std::filesystem::file_size(old) + 7;
  EXPECT_EQ(report::remove_older(store(), live.as_of - 24h, complain).bytes, bytes);
  EXPECT_FALSE(sys::exists(trace_of(old)));
  EXPECT_TRUE(sys::exists(trace_of(recent) + "/kernel/cpu0"));
}

TEST_F(Runs, ExpireWithoutWhatTheirTracesLinkTo) {
  const Scratch elsewhere;
  std::ofstream{elsewhere.path() + "/kept"} << "123";
  const std::string linked = start({}, 50h).end().path();
  const std::string holding = start({}, 51h).end().path();
  std::filesystem::create_directory_symlink(elsewhere.path(), trace_of(linked));
  std::filesystem::create_directory(trace_of(holding));
  std::filesystem::create_directory_symlink(elsewhere.path(), trace_of(holding) + "/link");

  const uint64_t bytes = std::filesystem::file_size(linked) + std::filesystem::file_size(holding);
  EXPECT_EQ(report::remove_older(store(), live.as_of - 24h, complain).bytes, bytes);
  EXPECT_FALSE(sys::exists(sys::parent_of(linked)));
  EXPECT_TRUE(sys::exists(elsewhere.path() + "/kept"));
}

class LastRuns : public WithRecords {
 protected:
  std::string began(const char* id, sys::Duration ago) {
    return sys::base_name(start({.run = id}, ago).task().end().path());
  }
  void note(const record::LastRun& last) {
    live.last_run = [last](const std::string&) { return last; };
  }
};

TEST_F(LastRuns, TheHostsOwnOrderBeatsAClockThatWasSetBack) {
  const std::string fast = began("fast", 10min);
  note({began("last", 12min), fast});
  EXPECT_EQ(latest().id, "last");
  EXPECT_FALSE(store().doubt_about_latest("j"));
  began("copied", 5min);
  EXPECT_EQ(latest().id, "copied");
}

TEST_F(LastRuns, WithoutThatARunInTheFutureIsADoubt) {
  began("fast", -1h);
  EXPECT_FALSE(store().doubt_about_latest("j"));
  began("last", 1min);
  EXPECT_THAT(store().doubt_about_latest("j").value().why, HasSubstr("in the future"));
}

TEST_F(LastRuns, ARecordThatWasNeverWrittenIsMissingAndOneThatWasDeletedIsNot) {
  began("old", 1h);
  const std::string last = began("last", 1min);
  std::filesystem::remove(records.path(record::user_folder(::geteuid()) + "/j/" + last));
  note({last, last, true});
  EXPECT_TRUE(store().doubt_about_latest("j").value().is_missing);
  note({last, last, false});
  EXPECT_FALSE(store().doubt_about_latest("j"));
}

}  // namespace
}  // namespace jobhook::test::history
