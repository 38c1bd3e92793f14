#include <fmt/ranges.h>

#include "lib/report/advice.h"
#include "lib/report/asking.h"
#include "lib/report/comparison.h"
#include "lib/report/figures.h"
#include "lib/report/markdown.h"
#include "lib/report/terminal.h"
#include "lib/sys/text.h"
#include "tests/unit/recording.h"

namespace jobhook::test::advising {
namespace {

using record::Process;
using record::StoppedProcess;
using Argv = std::vector<std::string>;

Process process(Argv argv, uint64_t mebibytes, std::optional<record::Heap> heap = {}, pid_t pid = 9) {
  return {.pid = pid,
          .parent = 1,
          .name = argv.front(),
          .argv = argv,
          .peak = mebibytes * kMiB,
          .resident = mebibytes * kMiB,
          .started_at = sys::format_time(sys::WallTime{} + 1s),
          .last_seen_at = sys::format_time(sys::WallTime{} + 9s),
          .shared = 0,
          .heap = std::move(heap)};
}

record::Usage holding(uint64_t mebibytes) {
  return {.memory = {.peak = mebibytes * kMiB, .peak_without_cache = mebibytes * kMiB}};
}

class Advice : public WithRecords {
 protected:
  Recording begin(record::JobStart job = {}) { return start(std::move(job), age_ -= 1min); }

  [[nodiscard]] std::string advice() const {
    return fmt::format("{}", fmt::join(report::advice(latest()), " "));
  }

  std::string after(const Process& largest, uint64_t limit, int exit_code, uint64_t peak = 0) {
    begin({.limits = {.memory = limit > 0 ? std::optional{limit * kMiB} : std::nullopt},
           .flags = {{{"memory", "--memory"}}}})
        .task({.step = "s",
               .task = 0,
               .exit_code = exit_code,
               .usage = holding(std::max(peak, largest.peak / kMiB))})
        .add(record::Processes{"s", 0, {largest}})
        .end();
    return advice();
  }

  std::string after_kill(record::JobStart job, record::OomKill kill = {}) {
    std::tie(kill.step, kill.limit_level, kill.limit) =
        std::tuple{"s", record::LimitLevel::kJob, job.limits.memory};
    begin(std::move(job)).task().add(kill).end();
    return advice();
  }

  Recording timed_out(std::vector<StoppedProcess> processes) {
    for (StoppedProcess& one : processes) one.last_seen_at = sys::format_time(live.as_of);
    Recording run = begin({.limits = {.memory = 100 * kMiB, .time_seconds = 30}});
    run.add(record::Stop{.reason = record::StopReason::kTimeout})
        .add(record::BeforeStop{"s", 0, std::move(processes), 40})
        .task({.step = "s", .task = 0, .stopped_by = record::StopReason::kTimeout});
    return run;
  }

 private:
  sys::Duration age_ = 1h;
};

TEST_F(Advice, ABuildThatThrashesIsToldOfFitUnlessOneCompileFillsIt) {
  const auto after_thrashing = [&](const std::vector<Process>& compiles) {
    begin({.limits = {.memory = 100 * kMiB}, .flags = {{{"memory", "--memory"}}}})
        .task()
        .add(record::Processes{"s", 0, compiles})
        .end(holding(100));
    return advice();
  };
  EXPECT_THAT(after_thrashing({process({"cc1plus"}, 40, {}, 8), process({"cc1plus"}, 40)}),
              HasSubstr("add --fit"));
  EXPECT_THAT(after_thrashing({process({"cc1plus"}, 9, {}, 8), process({"cc1plus"}, 90)}),
              AllOf(HasSubstr("try --memory"), Not(HasSubstr("--fit"))));
}

TEST_F(Advice, AContainerWithNoCgroupIsSaidToBeSampledEvenWithNoLimit) {
  begin()
      .add(record::TaskStart{.step = "s",
                             .container = "c",
                             .enforcement = {{"memory", "sampled"}},
                             .tracking = {"pid-namespace"}})
      .add(record::TaskEnd{.step = "s", .task = 0, .exit_code = 0, .usage = holding(1)})
      .end();
  EXPECT_THAT(report::report_markdown(latest()), HasSubstr("only sampled"));
}

TEST_F(Advice, ARuntimeGetsALimitOfWhichItsShareIsEnough) {
  const Process java = process({"java"}, 270, record::Heap{.runtime = "java", .peak = 205 * kMiB});
  EXPECT_THAT(after(java, 2048, 0), AllOf(HasSubstr("Ask for --memory=1280M."), HasSubstr("-Xmx")));
  EXPECT_THAT(after(java, 1024, 0), AllOf(HasSubstr("keep the limit"), Not(HasSubstr("--memory"))));
  EXPECT_THAT(after(process({"node"}, 440, record::Heap{"node"}), 0, 0),
              AllOf(HasSubstr("--memory=1152M"), HasSubstr("--max-old-space-size")));
}

TEST_F(Advice, AHeapThatIsSmallOrHasItsOwnSizeAsksForNoMore) {
  EXPECT_THAT(after(process({"java"}, 140,
                            record::Heap{.runtime = "java", .peak = 40 * kMiB, .metaspace = 30 * kMiB}),
                    0, 0),
              HasSubstr("=176M."));
  EXPECT_THAT(after(process({"java"}, 400, record::Heap{.runtime = "java", .size = 400 * kMiB}), 0, 0),
              HasSubstr("=512M."));
  EXPECT_THAT(after(process({"java"}, 400, record::Heap{.runtime = "java", .percent = 75}), 0, 0),
              HasSubstr("=832M."));
}

TEST_F(Advice, AHeapMayHaveGrownBetweenSamples) {
  EXPECT_THAT(after(process({"java"}, 40, record::Heap{.runtime = "java", .peak = 20 * kMiB}), 0, 0, 230),
              HasSubstr("=1408M."));
  EXPECT_THAT(after(process({"java"}, 168, record::Heap{.runtime = "java", .peak = 7 * kMiB}), 0, 0),
              HasSubstr("=1G."));
}

TEST_F(Advice, AFailureGetsMoreIfAHeapWasFullAndElseNoSize) {
  EXPECT_THAT(after(process({"java"}, 160, record::Heap{"java"}), 600, 1),
              AllOf(HasSubstr("heap of 150 MiB, its share of the limit, was nearly full"),
                    HasSubstr("try --memory=1280M.")));
  EXPECT_THAT(after(process({"java"}, 160, record::Heap{.runtime = "java", .size = 150 * kMiB}), 4096, 1),
              AllOf(HasSubstr("raise -Xmx."), Not(HasSubstr("--memory"))));
  EXPECT_EQ(after(process({"java"}, 160, record::Heap{"java"}), 4096, 1), "");
  EXPECT_THAT(after(process({"java"}, 30, record::Heap{"java"}), 600, 1),
              HasSubstr("If it reported an OutOfMemoryError"));
  EXPECT_EQ(after(process({"make"}, 160), 0, 2), "");
}

TEST_F(Advice, AJobThatDidNextToNothingGetsNoSize) { EXPECT_EQ(after(process({"make"}, 6), 0, 0), ""); }

TEST_F(Advice, ItStaysWithinTheSitesCap) {
  const Limits caps{.memory = 250 * kMiB};
  EXPECT_THAT(after_kill({.limits = {.memory = 200 * kMiB}, .caps = caps}),
              HasSubstr("try job.memory=250M, which is the"));
  EXPECT_THAT(after_kill({.limits = caps, .caps = caps}),
              AllOf(HasSubstr("cap of 250M"), Not(HasSubstr("try"))));
}

TEST_F(Advice, ItIsSpelledAsTheLimitWas) {
  const Limits limits{.memory = 768 * kMiB};
  EXPECT_THAT(after_kill({.limits = limits, .flags = {{{"memory", "--job-memory"}}}}),
              HasSubstr("try --job-memory=1.5G."));
  EXPECT_THAT(after_kill({.limits = limits, .flags = record::Flags{}}),
              HasSubstr("try io.jobhook.job.memory=1.5G."));
  EXPECT_EQ(report::LimitSetting::memory_of_allocation({}).at(1536.0 * kMiB),
            "--mem=1536M");  // Slurm takes no fraction.
}

TEST_F(Advice, AContainersOwnLimitIsTheOneToChange) {
  begin()
      .add(record::TaskStart{
          {.name = "app", .pod = "p"}, "0", 0, "id", {}, {}, 7, {}, {}, {}, false, false, 1024 * kMiB})
      .add(record::TaskEnd{.step = "0", .task = 0, .exit_code = 0, .usage = holding(100)})
      .end();
  EXPECT_EQ(advice(),
            "Container app left most of its 1.0 GiB limit unused: it peaked at 100 MiB. Ask for "
            "resources.limits.memory: 128Mi.");
  EXPECT_EQ(report::figures_of(latest()).asked, 1024 * kMiB);
}

TEST_F(Advice, PagesThatProcessesShareCountOnce) {
  Process mapper = process({"postgres"}, 130);
  mapper.shared = 128 * kMiB;
  const record::JobStart job{.limits = {.memory = 400 * kMiB}};
  EXPECT_THAT(after_kill(job, {.name = "postgres", .memory = 200 * kMiB, .others = std::vector(6, mapper)}),
              testing::StartsWith("The job needs more"));
  EXPECT_THAT(report::findings(latest()), testing::SizeIs(1));
  EXPECT_THAT(
      after_kill(job,
                 {.name = "fork", .memory = 380 * kMiB, .others = std::vector(6, process({"fork"}, 300))}),
      testing::StartsWith("The job needs more"));
}

TEST_F(Advice, ATestThatWaitsIsNamedAndNotItsServer) {
  StoppedProcess server{process({"postgres"}, 20, {}, 10), "R"};
  server.parent = 9;
  server.cpu_seconds = 5;
  timed_out({{process({"pytest"}, 20), "S", "a socket", sys::WaitKind::kOther}, server}).end();
  EXPECT_THAT(advice(), HasSubstr("find out what `pytest` waits for"));
}

TEST_F(Advice, AKillComesBeforeTheHangThatItCaused) {
  timed_out({{process({"pool"}, 20), "S"}})
      .add(record::OomKill{.step = "s", .limit_level = record::LimitLevel::kJob, .name = "worker"})
      .end();
  EXPECT_THAT(report::findings(latest()).front(), HasSubstr("lost worker"));
  EXPECT_THAT(report::explanation(latest()).front(), HasSubstr("lost worker"));
  EXPECT_THAT(advice(), AllOf(testing::StartsWith("The job needs more than 100 MiB"),
                              HasSubstr("More time is unlikely")));
}

TEST_F(Advice, AnOlderRecordsWaitsAreKnownByTheirWords) {
  timed_out({{process({"cat"}, 1), "D", "a file server (/mnt/x)"}}).end();
  EXPECT_THAT(advice(), HasSubstr("find out what `cat` waits for"));
}

TEST_F(Advice, ACommandHasGrownThoughItsPortHasChanged) {
  const auto served = [&](const char* port, uint64_t mebibytes, uint64_t peak) {
    Process earlier = process({"setup"}, 200);
    earlier.last_seen_at = sys::format_time(sys::WallTime{} + 3s);
    const Process server = process({"python3", "server.py", "--port", port}, mebibytes);
    begin().task().add(record::Processes{"s", 0, {earlier, process({"a"}, 150), server}}).end(holding(peak));
    return report::profile_of(latest());
  };
  const report::Profile before = served("4711", 20, 220);
  const report::Growth growth = report::judge_growth(report::compare(before, served("4712", 140, 340)), 20);
  EXPECT_TRUE(growth.is_too_much);
  EXPECT_THAT(growth.reasons,
              testing::Contains("`python3 server.py --port 4712` grew from 20 MiB to 140 MiB."));
}

TEST_F(Advice, NoLineOfTheTextIsACommandForACiRunner) {
  Inputs inputs;
  for (int round = 0; round < 100; ++round) {
    const std::string name =
        inputs.mix({"::error::", " ", "##[error]", "##vso[", ":", "#", "0123456789"}, 14) + "x";
    begin()
        .task({.step = name, .task = 0, .exit_code = 1, .leftovers = {{1, name}}})
        .add(record::Processes{name, 0, {process({name}, 1)}})
        .end();
    const std::string text = report::report_text(latest(), false) + report::processes_text(latest(), 80);
    EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("##["), HasSubstr("##vso["))));
    for (const std::string_view line : sys::split(text, "\n"))
      EXPECT_FALSE(sys::trim(line).starts_with("::")) << text;
  }
}

}  // namespace
}  // namespace jobhook::test::advising
