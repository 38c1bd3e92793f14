#include <algorithm>
#include <numeric>
#include <random>

#include "lib/job/model/fitting.h"
#include "lib/job/model/queue.h"
#include "lib/record/history.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

using testing::ElementsAre;
using testing::Field;

constexpr uint64_t kMebi = 1 << 20;

// A build with `slots` at once, in ticks. Each command grows at its own pace, stays a while, and exits.
struct Build {
  struct Command {
    uint64_t peak;
    uint64_t pace;
    int stay;
    Claim claim;
    bool is_awaited = false;
  };

  std::vector<Command> commands;
  size_t slots = 8;
  uint64_t largest = 0;

  explicit Build(uint32_t seed) {
    std::mt19937 random{seed};
    const auto between = [&](uint64_t least, uint64_t most) {
      return std::uniform_int_distribution{least, most}(random);
    };
    slots = between(2, 16);
    for (uint64_t id = 0; id < 40; ++id) {
      const uint64_t peak = between(0, 4) == 0 ? between(200, 800) : between(20, 150);
      commands.push_back({peak * kMebi, between(1, 4) * kMebi, static_cast<int>(between(0, 30)), {id, id}});
      largest = std::max(largest, peak * kMebi);
    }
  }

  struct Result {
    int ticks = 0;
    uint64_t peak = 0;
    int waits = 0;
  };

  // `earlier` gives the peak that history has for a command, or 0.
  [[nodiscard]] Result run(uint64_t limit, const std::function<uint64_t(uint64_t)>& earlier) const {
    Result result;
    std::vector<Command> running;
    for (size_t next = 0; (next < commands.size() || !running.empty()) && result.ticks < 100'000;
         ++result.ticks) {
      while (running.size() < slots && next < commands.size()) running.push_back(commands[next++]);
      std::vector<Claim> claims;
      uint64_t used = 0;
      for (Command& one : running) {
        const uint64_t known = earlier(one.peak);
        one.claim.kind = known > 0 ? Claim::Kind::kKnown : Claim::Kind::kUnknown;
        if (one.is_awaited) one.claim.kind = Claim::Kind::kFree;
        one.claim.expected = known > 0 ? expected_from(known) : guessed_peak(limit, 0, one.claim.used);
        one.claim.stride = one.claim.used < one.peak ? one.pace : 0;
        claims.push_back(one.claim);
        used += one.claim.used;
      }
      result.peak = std::max(result.peak, used);
      const Plan plan = plan_room(claims, limit, used);
      EXPECT_GT(std::ranges::count(plan.runs, true), 0);
      for (size_t i = 0; i < running.size(); ++i) {
        Command& one = running[i];
        result.waits += plan.runs[i] ? 0 : 1;
        if (!plan.runs[i]) continue;
        one.is_awaited |= plan.awaited == i;
        one.claim.is_under_way = one.claim.kind == Claim::Kind::kKnown;
        one.stay -= one.claim.used == one.peak ? 1 : 0;
        one.claim.used = std::min(one.claim.used + one.pace, one.peak);
      }
      std::erase_if(running, [](const Command& one) { return one.stay < 0; });
    }
    EXPECT_TRUE(running.empty());
    return result;
  }
};

TEST(Fitting, SimulatedBuildsFinishWithinTheirLimits) {
  const auto exactly = [](uint64_t peak) { return peak; };
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    const Build build{seed};
    const uint64_t tight = build.largest / 4 * 5;
    const Build::Result ample = build.run(build.largest * 20, exactly);
    EXPECT_EQ(ample.waits, 0);
    EXPECT_LE(build.run(tight, exactly).peak, tight);
    EXPECT_LE(build.run(tight, [](uint64_t peak) { return peak / 11 * 10; }).peak, tight);
    EXPECT_LE(build.run(2 * build.largest, [](uint64_t) { return 0; }).peak, 2 * build.largest);
    const auto some = [](uint64_t peak) { return peak / kMebi % 2 == 0 ? peak : 0; };
    EXPECT_LE(build.run(2 * build.largest, some).peak, 2 * build.largest);
  }
}

Claim known(uint64_t id, uint64_t used, uint64_t expected) {
  return {id, id, used, expected, 0, Claim::Kind::kKnown, Stall::kNone, true, used > 10};
}

std::vector<bool> who_runs(const std::vector<Claim>& claims) {
  uint64_t used = 0;
  for (const Claim& claim : claims) used += claim.used;
  return plan_room(claims, 1000, used).runs;
}

TEST(Fitting, TheOldestRunsEvenIfItCannotFit) {
  EXPECT_THAT(who_runs({known(2, 1, 100), known(1, 1, 5000)}), ElementsAre(false, true));
}

TEST(Fitting, OnePassesAnOlderOnlyIfThatKeepsItsRoom) {
  EXPECT_THAT(who_runs({known(1, 500, 600), known(2, 1, 800), known(3, 1, 300), known(4, 1, 100)}),
              ElementsAre(true, false, false, true));
}

TEST(Fitting, WorkThatHasStalledLetsTheNextGo) {
  const auto after = [](Stall stall, bool is_busy, uint64_t used, uint64_t stride = 10) {
    Claim first = known(1, used, 900);
    first.stall = stall;
    first.is_busy = is_busy;
    Claim second = known(2, 1, 600);
    second.stride = stride;
    return bool{who_runs({first, second})[1]};
  };
  EXPECT_FALSE(after(Stall::kNone, true, 300));
  EXPECT_TRUE(after(Stall::kLikely, true, 300));
  EXPECT_FALSE(after(Stall::kLikely, false, 800));
  EXPECT_TRUE(after(Stall::kSure, false, 990));
  EXPECT_TRUE(after(Stall::kSure, true, 800));
  EXPECT_FALSE(after(Stall::kSure, true, 990));
}

Task declaring(const std::string& id, uint64_t claim, std::optional<int> waiting_since = {}) {
  Task task{.id = id, .step = id, .claim = claim, .role = HostCommand{}};
  if (waiting_since) task.role = Reservation{.waiting_since = sys::Instant{1s * *waiting_since}};
  return task;
}

TEST(Queue, TasksStartInTheirOrder) {
  const std::vector<Task> tasks{declaring("runs", 600), declaring("large", 500, 1),
                                declaring("small", 100, 2)};
  EXPECT_FALSE(turn_of(tasks[1], {.tasks = tasks, .limit = 1000}).has_come);
  EXPECT_FALSE(turn_of(tasks[2], {.tasks = tasks, .limit = 1000}).has_come);
  EXPECT_EQ(turn_of(tasks[1], {.tasks = tasks, .limit = 1000}).need, 1200);
  EXPECT_TRUE(turn_of(tasks[1], {.tasks = tasks, .limit = 1100}).has_come);
}

TEST(Queue, ATaskDoesNotWaitForTheOneThatStartedIt) {
  std::vector<Task> tasks{declaring("parent", 900), declaring("other", 500, 1), declaring("child", 500, 2)};
  tasks[2].parent = "parent";
  EXPECT_TRUE(turn_of(tasks[2], {.tasks = tasks, .limit = 1000}).has_come);
  EXPECT_FALSE(turn_of(tasks[1], {.tasks = tasks, .limit = 1000}).has_come);
  EXPECT_THAT(waiters_in_order({.tasks = tasks}),
              ElementsAre(Field(&Task::id, "child"), Field(&Task::id, "other")));
}

TEST(CommandHistory, AKeySurvivesAnotherCheckoutAndOtherTemporaryNames) {
  const auto key = [](const std::string& line) {
    const auto words = sys::split(line);
    return record::key_of_command("cc", {words.begin(), words.end()});
  };
  for (const auto& [one, other] : std::vector<std::pair<std::string, std::string>>{
           {"cc -I/a/one -I /a/one /a/one/src/x.c -o /tmp/ccAbcdef.s",
            "cc -I/b -I /b /b/src/x.c -o /t/cczzzzzz.s"},
           {"cc ../one/x.c -o x-1a2b3c.o", "cc ../two/x.c -o x-ffee00.o"},
           {"cc -C metadata=0123456789abcdef src/lib.rs", "cc -C metadata=fedcba9876543210 src/lib.rs"},
           {"cc -ffile-prefix-map=/v-1.2=. x.c out.aB3xYz", "cc -ffile-prefix-map=/v-1.3=. x.c out.Qw9ert"}})
    EXPECT_EQ(key(one), key(other)) << one;
  EXPECT_NE(key("cc /a/SemaExpr.cpp"), key("cc /a/SemaDecl.cpp"));
  EXPECT_NE(key("cc a/util.c"), key("cc b/util.c"));
  EXPECT_NE(key("cc 100"), key("cc 200"));
}

TEST(CommandHistory, ItKeepsTheNewestAndLargestAndReadsBack) {
  std::mt19937 random{1};  // NOLINT(cert-msc*): the test is seeded.
  record::Peaks earlier;
  while (earlier.size() < record::kMostCommands)
    earlier[static_cast<uint32_t>(random()) | 1U] = (8 + random() % 4096) * kMebi;
  earlier[1] = earlier.begin()->second + 5000 * kMebi;
  const record::Peaks kept = record::updated(earlier, {{2, 5 * kMebi}});
  EXPECT_EQ(kept.size(), record::kMostCommands);
  EXPECT_TRUE(kept.contains(1) && kept.contains(2));
  record::Peaks read;
  record::parse_peaks(record::to_text(kept), read);
  EXPECT_TRUE(read == kept);
  for (const char* damaged : {"12", "1:", "x:1", "1:-1", "99999999999:1"})
    EXPECT_THROW(record::parse_peaks(damaged, read), sys::Error) << damaged;
}

}  // namespace
}  // namespace jobhook::job
