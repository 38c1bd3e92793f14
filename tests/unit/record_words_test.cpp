#include <numeric>

#include "lib/report/advice.h"
#include "lib/report/markdown.h"
#include "lib/report/series.h"
#include "lib/report/terminal.h"
#include "lib/report/words.h"
#include "lib/sys/text.h"
#include "tests/unit/recording.h"

namespace jobhook::test::wording {
namespace {

using namespace record;

class Wording : public WithRecords {
 protected:
  report::Sentences advice_for(std::optional<uint64_t> limit, const Usage& usage, int exit_code = 0) {
    start({.limits = {.memory = limit}}, age_ -= 1min)
        .task({.step = "s", .task = 0, .exit_code = exit_code})
        .end(usage);
    return report::advice(latest());
  }

 private:
  sys::Duration age_ = 1h;
};

TEST(Words, SizesAndTimesRoundIntoTheNextUnit) {
  EXPECT_EQ(report::size_text(1023), "1023 B");
  EXPECT_EQ(report::size_text(96 * kMiB), "96 MiB");
  EXPECT_EQ(report::size_text(1024 * kMiB - 1), "1.0 GiB");
  EXPECT_EQ(report::size_text(UINT64_MAX), "16 EiB");
  EXPECT_EQ(report::duration_text(0.254), "0.25s");
  EXPECT_EQ(report::duration_text(59.7), "1m 0s");
  EXPECT_EQ(report::duration_text(100000), "1d 3h");
}

TEST_F(Wording, AnOomKillNamesTheVictimTheLimitAndWhoHeldTheMemory) {
  start({.job = "ci-42", .limits = {.memory = 4096 * kMiB}})
      .task()
      .add(OomKill{"test",
                   0,
                   LimitLevel::kJob,
                   4096 * kMiB,
                   4773,
                   "cc1plus",
                   Killer::kKernel,
                   {{"db", 1126 * kMiB}, {"test", 2970 * kMiB}}})
      .add(JobEnd{}, 189s);
  const report::RunRecord run = latest("ci-42");
  EXPECT_THAT(
      report::report_text(run, false),
      testing::StartsWith("Job ci-42: out of memory after 3m 12s\n"
                          "Step test lost cc1plus (pid 4773): the job's 4.0 GiB limit was reached; steps db\n"
                          "and test held 1.1 and 2.9 GiB.\n"));
  EXPECT_THAT(report::advice(run),
              ElementsAre(AllOf(HasSubstr("cut its peak short"), HasSubstr("job.memory=8G"))));
}

TEST_F(Wording, ManyKillsAreCountedInsteadOfListed) {
  Recording run = start().task();
  for (int i = 0; i < 40; ++i) run.add(OomKill{.step = "s"});
  EXPECT_THAT(report::findings(latest()),
              AllOf(testing::SizeIs(6), testing::Contains("And 35 more OOM kills.")));
}

TEST_F(Wording, AdviceFollowsFromTheFigures) {
  EXPECT_THAT(advice_for({}, {.memory = {.peak = 400 * kMiB}}), ElementsAre(HasSubstr("job.memory=512M.")));
  EXPECT_THAT(advice_for({}, {.memory = {.peak = 400 * kMiB}}, 1), IsEmpty());
  EXPECT_THAT(advice_for(4096 * kMiB, {.memory = {.peak = 400 * kMiB}}), ElementsAre(HasSubstr("unused")));
  EXPECT_THAT(advice_for(512 * kMiB, {.memory = {.peak = 400 * kMiB}}), IsEmpty());
  EXPECT_THAT(advice_for({}, {}), IsEmpty());

  Usage full{.memory = {.peak = 512 * kMiB, .peak_without_cache = 20 * kMiB, .limit_hits = 9}};
  EXPECT_THAT(advice_for(512 * kMiB, full),
              ElementsAre(AllOf(HasSubstr("9 times"), Not(HasSubstr("job.memory")))));
  full.pressure.memory_seconds = 2;
  EXPECT_THAT(advice_for(512 * kMiB, full),
              ElementsAre(AllOf(HasSubstr("lost 2s to reclaim"), HasSubstr("cut its peak short"),
                                HasSubstr("=768M"))));
}

TEST_F(Wording, APeakThatAStepsLimitHeldDownIsNoGroundForALowerJobLimit) {
  start({.limits = {.memory = 4096 * kMiB}})
      .add(StepStart{.step = "s", .limits = {.memory = 64 * kMiB}})
      .task()
      .add(UsageSoFar{.step = "s", .usage = {.memory = {.peak = 64 * kMiB, .limit_hits = 5}}})
      .end();
  EXPECT_THAT(report::advice(latest()), ElementsAre(HasSubstr("step.memory=96M")));
}

TEST_F(Wording, AnyNameFitsEightyColumnsAndSteersNoTerminal) {
  Inputs inputs;
  for (int round = 0; round < 40; ++round) {
    const std::string name =
        "j" + inputs.mix({"wide", "漢字", " ", "\033[2J", "\n", "\xc2\x9b", "é", "-123456789"}, 30);
    start({.job = name}).task({.step = name, .task = 0, .leftovers = {{1, name}}}).end();
    const std::string text = report::report_text(latest(name), false);
    EXPECT_EQ(text, sys::valid_utf8(text));
    for (const std::string_view line : sys::split(text, "\n")) {
      EXPECT_EQ(line, sys::printable(line));
      size_t width = 0;
      for (const unsigned char byte : line) width += byte >= 0xe0 ? 2 : byte >= 0xc0 || byte < 0x80 ? 1 : 0;
      EXPECT_LE(width, 80) << line;
    }
  }
}

TEST_F(Wording, NamesStayTextInMarkdown) {
  start().task({.step = "a|b <img> [x](http://y) *z*\n# h", .task = 0}).end();
  EXPECT_THAT(report::report_markdown(latest()),
              HasSubstr(R"(| a\|b &lt;img&gt; \[x\](http\://y) \*z\*\\x0a\# h | 1 |)"));
}

TEST_F(Wording, AChartKeepsAOneSecondSpikeInADayAndAllOfTheCpuTime) {
  Samples samples{"s", 0, sys::format_time(live.as_of - 25h)};
  for (uint64_t second = 10; second <= 86'000; second += 10) {
    samples.points.push_back({second * 1000, 1024, second * 500});
    if (second == 50'000) samples.points.push_back({second * 1000 + 1000, 9216, second * 500});
  }
  start({}, 25h).add(TaskStart{.step = "s"}, 0s).add(samples).add(JobEnd{}, 24h);
  const report::RunRecord run = latest();
  const report::Timeline line = report::timeline(run, 6);
  EXPECT_EQ(std::ranges::max(line.job.bytes), 9 * kMiB);
  EXPECT_EQ(std::ranges::count(line.job.bytes, 9 * kMiB), 1);
  EXPECT_NEAR(
      std::accumulate(line.job.cpus.begin(), line.job.cpus.end(), 0.0) * line.seconds / report::kSlices,
      43'000, 1);
}

}  // namespace
}  // namespace jobhook::test::wording
