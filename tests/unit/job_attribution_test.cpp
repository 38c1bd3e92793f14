#include "lib/job/model/attribution.h"
#include "lib/job/model/read_gate.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

using Fate = OomCandidate::Fate;
using Counter = OomState::Counter;

constexpr uint64_t kMegabyte = 1 << 20;
constexpr sys::Instant kEventTime{1000s};

OomCandidate candidate(pid_t pid, const char* name, Fate fate, uint64_t megabytes,
                       sys::Duration has_run = {}) {
  return {.pid = pid,
          .parent = 2,
          .name = name,
          .is_name_sure = true,
          .fate = fate,
          .size = megabytes * kMegabyte,
          .has_run = has_run};
}

// One kill under a limit of 64 MiB, in a script whose shell is pid 2.
OomReading reading_with(std::vector<OomCandidate> candidates, bool is_still_full = false,
                        bool may_lack_victim = true) {
  return {.now = kEventTime,
          .counted = 1,
          .has_counter = true,
          .events = {1},
          .candidates = std::move(candidates),
          .is_still_full = is_still_full,
          .may_lack_victim = may_lack_victim,
          .held = 64 * kMegabyte};
}

// A word for each kill.
std::string victims_in(OomState& state, const OomReading& seen) {
  std::string text;
  for (const Attribution& kill : attribute(state, seen))
    text += (text.empty() ? "" : " ") + kill.name.value_or(kill.pid ? "pid" : "null");
  return text;
}

TEST(Attribute, EachKnownRace) {
  const OomCandidate shell = candidate(2, "sh", Fate::kSpared, 1);
  const OomCandidate gone_shell = candidate(2, "sh", Fate::kVanished, 1, 1ms);
  const OomCandidate dying = candidate(4, "hog", Fate::kKilled, 0, 30ms);
  const OomCandidate reaped = candidate(4, "hog", Fate::kVanished, 0, 30ms);
  const OomCandidate db = candidate(3, "db", Fate::kKilled, 10);
  const OomCandidate busy_db = candidate(3, "db", Fate::kKilled, 10, 400ms);
  OomCandidate faulting = dying;
  faulting.faulted = 62 * kMegabyte;
  OomCandidate unsure = candidate(4, "sh", Fate::kKilled, 0);
  unsure.is_name_sure = false;

  struct Row {
    const char* race;
    OomReading seen;
    const char* victims;
    OomState state{};
  };
  OomReading twice = reading_with({candidate(4, "hog", Fate::kKilled, 60)});
  twice.counted = 2;
  OomReading logged = reading_with({db});
  logged.logged = {{1, 9, "hog"}};
  OomReading uncounted = logged;
  uncounted.counted = 0;
  OomReading event_alone = reading_with({db});
  event_alone.counted = 0;
  OomReading last = reading_with({shell});
  last.is_last = true;

  const std::vector<Row> rows{
      {"it is caught with its memory", reading_with({shell, dying}, true), "hog"},
      {"its memory has gone, and its faults show what it took", reading_with({shell, faulting}), "hog"},
      {"it was reaped, and had been seen large",
       reading_with({shell, candidate(4, "hog", Fate::kVanished, 50)}), "hog"},
      {"it was small, and nobody went unseen",
       reading_with({shell, candidate(4, "hog", Fate::kKilled, 1)}, false, false), "hog"},
      {"it was never seen", reading_with({shell}), "null"},
      {"it was never seen, and its parent has exited", reading_with({gone_shell}), "null"},
      {"its parent has exited after it", reading_with({gone_shell, reaped}, true), "hog"},
      {"it was never seen, and the script has killed another", reading_with({shell, db}), "null"},
      {"the same, and the other was busy", reading_with({shell, busy_db}), "null"},
      {"it was reaped, and the script has killed another", reading_with({shell, db, reaped}, true), "hog"},
      {"the same, and the other was busy", reading_with({shell, busy_db, reaped}, true), "null"},
      {"two of a size have ended",
       reading_with({candidate(4, "a", Fate::kKilled, 30), candidate(5, "b", Fate::kKilled, 30)}, true),
       "null"},
      {"all have died with init",
       reading_with({candidate(2, "init", Fate::kKilled, 40), candidate(4, "b", Fate::kKilled, 24)}),
       "init",
       {.fatal_init = 2}},
      {"it may have run another program since", reading_with({unsure}, true), "pid"},
      {"two kills, and one candidate", twice, "hog null"},
      {"the log knows better", logged, "hog"},
      {"the counter has gone with the cgroup", uncounted, "hog"},
      {"an event proves no kill", event_alone, ""},
      {"an earlier watcher has recorded it", reading_with({dying}, true), "", {.settled = 1}},
      {"a stranger was killed in a shared cgroup", last, "", {.counter = Counter::kShared}},
      {"a member only exited there", reading_with({reaped}, true), "", {.counter = Counter::kShared}},
      {"a member was killed there", reading_with({dying}, true), "hog", {.counter = Counter::kShared}},
      {"an allocation's victim may yet show", reading_with({shell}), "", {.counter = Counter::kAllocation}},
      {"and counts even if it never does", last, "null", {.counter = Counter::kAllocation}},
  };
  for (Row row : rows) EXPECT_EQ(victims_in(row.state, row.seen), row.victims) << row.race;
}

TEST(Attribute, AKillThatIsCountedAfterItsEventHasThatEventsLevelAndList) {
  OomState state;
  OomReading seen = reading_with({}, true);
  seen.counted = 0;
  EXPECT_TRUE(attribute(state, seen).empty());
  EXPECT_TRUE(state.expects_kill(kEventTime + 100ms));
  seen = reading_with({candidate(4, "hog", Fate::kVanished, 0, 30ms)});
  seen.events.clear();
  const Attribution kill = attribute(state, seen).at(0);
  EXPECT_EQ(std::pair(kill.level, kill.pid), std::pair(std::optional<size_t>{1}, std::optional<pid_t>{4}));
  EXPECT_FALSE(state.expects_kill(kEventTime + 100ms));
  EXPECT_TRUE(attribute(state, seen).empty());
}

TEST(ReadGate, OpensOnlyWhileNoKillCanBeNear) {
  const auto second_answer = [](uint64_t before, uint64_t after, sys::Instant last_event = {}) {
    ReadGate gate;
    EXPECT_FALSE(gate.admits(before * kMegabyte, {}, kEventTime));
    return gate.admits(after * kMegabyte, last_event, kEventTime + 20ms);
  };
  EXPECT_TRUE(ReadGate{}.admits(std::nullopt, {}, kEventTime));
  EXPECT_TRUE(ReadGate{}.admits(ReadGate::kAmpleRoom, {}, kEventTime));
  EXPECT_TRUE(second_answer(10, 9));
  EXPECT_FALSE(second_answer(40, 20));
  EXPECT_FALSE(second_answer(2, 9));
  EXPECT_FALSE(second_answer(10, 10, kEventTime + 5ms));
  EXPECT_FALSE(second_answer(10, 10, kEventTime - 50ms));
  EXPECT_FALSE(second_answer(1, 1));
}

TEST(ReadGate, OpensAfterASecondForAJobThatStaysAtItsLimit) {
  ReadGate gate;
  sys::Instant now = kEventTime;
  while (!gate.admits(0, {}, now)) now += 20ms;
  EXPECT_EQ(now, kEventTime + 1s);
}

}  // namespace
}  // namespace jobhook::job
