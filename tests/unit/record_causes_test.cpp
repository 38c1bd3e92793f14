#include "lib/cgroup/kernel_log.h"
#include "lib/job/model/ranking.h"
#include "lib/process/tree.h"
#include "lib/process/waiting.h"
#include "lib/report/advice.h"
#include "lib/report/ci_forms.h"
#include "lib/report/commands.h"
#include "lib/report/comparison.h"
#include "lib/report/document.h"
#include "lib/sys/text.h"
#include "tests/unit/recording.h"

namespace jobhook::test::causes {
namespace {

using record::Process;
using Words = std::vector<std::string>;

Words words(std::string_view line) {
  const auto pieces = sys::split(line);
  return {pieces.begin(), pieces.end()};
}

std::string short_command(std::string name, std::optional<Words> argv) {
  return report::short_command({.name = std::move(name), .argv = std::move(argv)});
}

Process compile(const std::string& file, uint64_t mebibytes, int from = 0, int to = 9) {
  const auto at = [](int second) { return sys::format_time(sys::WallTime{} + std::chrono::seconds{second}); };
  return {
      .name = "cc1plus",
      .argv = words(
          "/usr/lib/gcc/12/cc1plus -quiet -I build/include -imultiarch x86_64-linux-gnu -MD a.d -MF b.o.d " +
          file + " -dumpbase-ext .cpp -mtune=generic -march=x86-64 -o /tmp/cc.s"),
      .peak = mebibytes * kMiB,
      .resident = mebibytes * kMiB,
      .started_at = at(from),
      .last_seen_at = at(to)};
}

TEST(Commands, ALongOneIsShownByTheFileThatItWorksOn) {
  EXPECT_EQ(report::short_command(compile("src/parser.cpp", 1)), "cc1plus … src/parser.cpp");
  EXPECT_EQ(report::portable_command(compile("/builds/7/parser.cpp", 1)), "cc1plus … parser.cpp");
  EXPECT_EQ(
      short_command("ld", words("ld -plugin /usr/lib/gcc/liblto_plugin.so -o app crt1.o crti.o one.o two.o "
                                "three.o four.o")),
      "ld … app");
  EXPECT_EQ(short_command("cat", words("/bin/cat fifo")), "cat fifo");
  EXPECT_EQ(short_command("cat", Words{""}), "cat");
  EXPECT_EQ(short_command("cat", std::nullopt), "cat");
}

TEST(Commands, AnyIsShortText) {
  Inputs inputs;
  for (int round = 0; round < 300; ++round) {
    const std::string text =
        inputs.mix({std::string(1, '\0'), "-o", "a.c", "/", " ", "漢", "=", std::string(90, 'x')}, 40);
    const std::string command = short_command("name", process::split_command_line(text));
    EXPECT_LE(command.size(), 105U);
    EXPECT_EQ(command, sys::valid_utf8(command));
  }
}

TEST(Commands, EmptyArgumentsStayAndATitlesPaddingGoes) {
  using namespace std::string_literals;
  EXPECT_THAT(process::split_command_line("a\0\0b\0\0\0"s), ElementsAre("a", "", "b"));
  EXPECT_THAT(process::split_command_line("\0"s), IsEmpty());
  const Words many = process::split_command_line("first" + std::string(1 << 20, '\0') + "last");
  EXPECT_EQ(std::tuple(many.size(), many.front(), many.back()), std::tuple(2048U, "first", "last"));
}

TEST(Processes, TheTreeHasEachBeforeItsDescendants) {
  std::vector<pid_t> order;
  for (const process::Stat& stat : process::in_tree_order({{.pid = 4, .parent = 3, .start_time = 4},
                                                           {.pid = 9, .parent = 8, .start_time = 3},
                                                           {.pid = 3, .parent = 8, .start_time = 2},
                                                           {.pid = 8, .parent = 1, .start_time = 1}}))
    order.push_back(stat.pid);
  EXPECT_THAT(order, ElementsAre(8, 3, 4, 9));
}

TEST(Processes, ASmallOneIsKeptOnlyIfItIsBusy) {
  std::vector<Process> processes(100);
  for (size_t i = 0; i < processes.size(); ++i) processes[i].peak = i;
  processes[3].cpu_seconds = 5;
  const std::vector<bool> marks = job::mark_notable(processes);
  EXPECT_EQ(std::ranges::count(marks, true), 17);
  EXPECT_TRUE(marks[3] && marks[84] && marks[99]);
}

TEST(Processes, AWaitIsNamedInWordsOrElseByItsFunction) {
  EXPECT_EQ(process::meaning_of_wait("anon_pipe_read").text, "a pipe");
  EXPECT_EQ(process::meaning_of_wait("do_epoll_wait").text, "input or a timer");
  EXPECT_EQ(process::meaning_of_wait("msgrcv").text, "msgrcv");
}

TEST(Victims, NoNameCanForgeTheSizeInTheKernelsLog) {
  Inputs inputs;
  for (int round = 0; round < 100; ++round) {
    const std::string line = "3,7,9,-;Memory cgroup out of memory: Killed process 60 (" +
                             inputs.mix({" anon-rss:", "1kB", ")", " "}, 3) +
                             ") total-vm:9kB, anon-rss:5kB, file-rss:7kB, shmem-rss:1kB, UID:0\n";
    EXPECT_EQ(cgroup::parse_victims_memory(line, 60), 6 * 1024U);
    EXPECT_EQ(cgroup::parse_victims_memory(line, 6), std::nullopt);
    EXPECT_EQ(cgroup::parse_victims_memory("1" + line, 60), std::nullopt);
  }
}

class Causes : public WithRecords {
 protected:
  report::RunRecord killed(record::OomKill kill) {
    std::tie(kill.step, kill.limit_level, kill.limit) =
        std::tuple{"test", record::LimitLevel::kJob, 4096 * kMiB};
    start({.limits = {.memory = kill.limit}}, age_ -= 1min).task().add(kill).end();
    return latest();
  }

  report::RunRecord built(uint64_t mebibytes, const std::vector<Process>& processes) {
    start({}, age_ -= 1min)
        .task()
        .add(record::Processes{"s", 0, processes})
        .end({.memory = {.peak_without_cache = mebibytes * kMiB}});
    return latest();
  }

  static report::Growth growth(const report::RunRecord& before, const report::RunRecord& after) {
    return report::judge_growth(report::compare(report::profile_of(before), report::profile_of(after)), 20);
  }

 private:
  sys::Duration age_ = 1h;
};

TEST_F(Causes, AParallelBuildsKillNamesTheFileAndTheOtherCompiles) {
  const report::RunRecord run =
      killed({.name = "cc1plus",
              .argv = compile("src/parser.cpp", 1).argv,
              .memory = 1946 * kMiB,
              .others = {{compile("a.cpp", 700), compile("b.cpp", 700), compile("c.cpp", 648)}}});
  EXPECT_THAT(
      report::findings(run),
      ElementsAre("Step test lost `cc1plus … src/parser.cpp` (1.9 GiB): the job's 4.0 GiB limit was reached.",
                  "3 more cc1plus held 2.0 GiB."));
  EXPECT_THAT(report::advice(run),
              ElementsAre("Each would fit alone: add io.jobhook.job.fit=true to have them wait for room, run "
                          "fewer at once, or try job.memory=6G."));
}

TEST_F(Causes, WhatHeldTheMemoryComesFirstInTheAdvice) {
  const auto first = [&](const record::OomKill& kill) { return report::advice(killed(kill)).front(); };
  EXPECT_THAT(first({.memory = kMiB, .shared_memory = 4000 * kMiB}), HasSubstr("tmpfs"));
  EXPECT_THAT(first({.memory = 4000 * kMiB, .shared_memory = 4000 * kMiB}), HasSubstr("needs more than"));
  EXPECT_THAT(first({.kernel_memory = 3000 * kMiB}), HasSubstr("the kernel keeps"));
  EXPECT_THAT(first({.name = "sh", .others = {{compile("a.cpp", 3000)}}}),
              HasSubstr("look at `cc1plus … a.cpp`"));
}

TEST_F(Causes, ASampledSizeIsCalledSo) {
  EXPECT_THAT(
      report::findings(killed({.pid = 6, .name = "cc", .memory = kMiB, .memory_is_sampled = true})).front(),
      HasSubstr("cc (pid 6, 1.0 MiB when last sampled)"));
}

TEST_F(Causes, ALimitThatWasNotReachedIsNotBlamedForRefusedForks) {
  start({.limits = {.pids = 100}}).task().end({.pids_peak = 10, .refused_forks = 3});
  EXPECT_THAT(report::advice(latest()), ElementsAre(HasSubstr("--pids-limit")));
}

TEST_F(Causes, CompilesThatOnlyOverlapByChanceAreNoGrowth) {
  const report::RunRecord lucky =
      built(410, {compile("a.cpp", 300, 0, 4), compile("b.cpp", 100, 0, 6), compile("c.cpp", 300, 6, 9)});
  const report::RunRecord unlucky = built(600, {compile("a.cpp", 300), compile("c.cpp", 300)});
  EXPECT_FALSE(growth(lucky, unlucky).is_too_much);
  EXPECT_TRUE(growth(lucky, built(900, {compile("a.cpp", 300)})).is_too_much);
  const report::Growth real = growth(lucky, built(600, {compile("a.cpp", 300), compile("/ci/b.cpp", 300)}));
  EXPECT_TRUE(real.is_too_much);
  EXPECT_THAT(real.reasons, testing::Contains("`cc1plus … b.cpp` grew from 100 MiB to 300 MiB."));
  EXPECT_FALSE(growth(built(2, {}), built(6, {})).is_too_much);
}

TEST_F(Causes, ForksThatSharedTheirPagesAreNoExcuseForGrowth) {
  const std::vector<Process> forks(8, compile("a.cpp", 500));
  const report::RunRecord shared = built(600, forks);
  EXPECT_TRUE(growth(shared, built(4000, forks)).is_too_much);
}

TEST_F(Causes, ACommandThatTheBaselineBarelySawHasNotGrown) {
  const report::RunRecord lucky = built(410, {compile("a.cpp", 300, 0, 4), compile("b.cpp", 20, 2, 2),
                                              compile("c.cpp", 300, 6, 9), compile("d.cpp", 100)});
  EXPECT_FALSE(growth(lucky, built(600, {compile("a.cpp", 300), compile("b.cpp", 300)})).is_too_much);
}

TEST_F(Causes, ANewCommandThatExplainsGrowthIsNamed) {
  const report::RunRecord before = built(1000, {compile("a.cpp", 1000)});
  EXPECT_THAT(growth(before, built(2100, {compile("a.cpp", 1000), compile("b.cpp", 1100)})).reasons,
              testing::Contains("`cc1plus … b.cpp` held 1.1 GiB, and is not in the baseline."));
}

TEST_F(Causes, AWideBuildIsToldToRunFewerAtOnce) {
  const report::RunRecord run = killed(
      {.name = "cc1plus", .memory = 64 * kMiB, .others = std::vector<Process>(16, compile("a.cpp", 63))});
  EXPECT_THAT(report::findings(run).back(), testing::StartsWith("At least 16 more cc1plus held"));
  EXPECT_THAT(report::advice(run).front(), HasSubstr("run fewer at once"));
}

TEST_F(Causes, ADamagedBaselineIsReadOrRefused) {
  const report::RunRecord run = built(100, {compile("a.cpp", 90)});
  const std::string text = sys::to_text(report::document(run));
  Inputs inputs;
  for (int round = 0; round < 200; ++round) {
    const std::string message = refusal([&] {
      return report::comparison_text(report::compare(report::parse_profile(inputs.damaged(text), "FILE"), {}),
                                     80);
    });
    EXPECT_TRUE(message.empty() || message.starts_with("FILE ")) << message;
  }
}

}  // namespace
}  // namespace jobhook::test::causes
