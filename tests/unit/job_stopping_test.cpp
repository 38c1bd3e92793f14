#include <map>
#include "lib/job/model/stopping.h"
#include "lib/sys/text.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

constexpr sys::Instant kWatchBegan{100s};
constexpr sys::Instant kNotEver = sys::Instant::max();

// When each thing happens by itself.
struct Story {
  std::optional<Stopping> stop;
  sys::Instant exit = kNotEver;
  std::optional<sys::Duration> obeys_after;  // SIGTERM ends init.
  std::map<Awaited, sys::Instant> stays_until;
};

struct Told {
  std::vector<std::pair<Action, sys::Instant>> actions;
  sys::Instant concluded;
  sys::Instant exit;

  [[nodiscard]] std::vector<sys::Instant> times_of(Action wanted) const {
    std::vector<sys::Instant> times;
    for (const auto& [action, time] : actions) {
      if (action == wanted) times.push_back(time);
    }
    return times;
  }
};

// It wakes only when it has asked to, at init's exit, and at the stop.
Told play(WatchState state, Story story) {
  Told told;
  sys::Instant now = kWatchBegan;
  for (int turns = 0; turns < 100'000; ++turns) {
    const auto stop = story.stop && now >= story.stop->since ? story.stop : std::nullopt;
    const bool is_ending = stop || !told.times_of(Action::kLeaveJob).empty();
    const auto [actions, next] =
        advance(state, {now, now >= story.exit, stop, is_ending,
                        [&](Awaited awaited) { return now < story.stays_until[awaited]; }});
    for (const Action action : actions) {
      if (action != Action::kKeepDaemons || told.times_of(action).empty())
        told.actions.emplace_back(action, now);
      if (action == Action::kTerminate && story.obeys_after)
        story.exit = std::min(story.exit, now + *story.obeys_after);
    }
    told.exit = story.exit;
    told.concluded = now;
    if (state.phase == Phase::kConcluding) return told;
    now = std::min(
        {next, story.exit > now ? story.exit : kNotEver, story.stop && !stop ? story.stop->since : kNotEver});
    if (now == kNotEver) break;
  }
  ADD_FAILURE() << "it never concludes";
  return told;
}

TEST(Advance, SigkillFollowsSigtermAfterTheGraceTimeAndAnOomKillAtOnce) {
  const Told timeout = play({.grace = 10s}, {.stop = Stopping{record::StopReason::kTimeout, kWatchBegan}});
  EXPECT_THAT(timeout.times_of(Action::kTerminate), test::ElementsAre(kWatchBegan));
  EXPECT_EQ(timeout.concluded, kWatchBegan + 10s);
  const Told oom = play({.grace = 10s}, {.stop = Stopping{record::StopReason::kOutOfMemory, kWatchBegan}});
  EXPECT_TRUE(oom.actions.empty());
  EXPECT_EQ(oom.concluded, kWatchBegan);
}

TEST(Advance, ACommandOutlivesTheContainersAndThenHasItsWholeGraceTime) {
  const Told told =
      play({.is_command = true, .grace = 10s}, {.stop = Stopping{record::StopReason::kEnd, kWatchBegan},
                                                .stays_until = {{Awaited::kContainers, kWatchBegan + 2s}}});
  const sys::Instant terminated = told.times_of(Action::kTerminate).at(0);
  EXPECT_TRUE(terminated >= kWatchBegan + 2s && terminated <= kWatchBegan + 2020ms);
  EXPECT_EQ(told.concluded, terminated + 10s);
}

TEST(Advance, DaemonsThatCannotBeSavedYetAreNotKilled) {
  const Told told =
      play({.is_command = true},
           {.exit = kWatchBegan,
            .stays_until = {{Awaited::kMembers, kWatchBegan + 9s}, {Awaited::kHandover, kWatchBegan + 9s}}});
  EXPECT_GE(told.concluded, kWatchBegan + 9s);
}

TEST(Advance, FiltersFinishBeforeTheJobEndsAndShareOneGraceTimeWithWriters) {
  const Told told = play({.is_command = true, .is_owner = true, .grace = 10s},
                         {.exit = kWatchBegan,
                          .stays_until = {{Awaited::kFilters, kWatchBegan + 3s},
                                          {Awaited::kMembers, kNotEver},
                                          {Awaited::kWriters, kNotEver}}});
  EXPECT_GE(told.times_of(Action::kLeaveJob).at(0), kWatchBegan + 3s);
  EXPECT_EQ(told.concluded, kWatchBegan + 10s);
}

TEST(Advance, AFileServerIsSignalledOnceTheWorkHasGone) {
  const Told told =
      play({.is_command = true, .grace = 10s},
           {.stop = Stopping{record::StopReason::kTimeout, kWatchBegan},
            .obeys_after = 1s,
            .stays_until = {{Awaited::kMembers, kWatchBegan + 4s}, {Awaited::kServers, kNotEver}}});
  EXPECT_GE(told.times_of(Action::kTerminateServers).at(0), kWatchBegan + 4s);
  EXPECT_EQ(told.concluded, kWatchBegan + 10s);
}

TEST(Advance, EveryCourseKeepsThePromises) {
  test::Inputs inputs;
  const auto coin = [&] { return inputs.below(2) == 0; };
  const auto some_time = [&] {
    return kWatchBegan + std::chrono::milliseconds{inputs.below(coin() ? 10 : 3000)};
  };
  for (int round = 0; round < 1500; ++round) {
    WatchState state{.is_command = coin(), .grace = std::chrono::milliseconds{inputs.below(3) * 500}};
    std::tie(state.is_owner, state.has_service) =
        std::pair{state.is_command && coin(), state.is_command && coin()};
    std::tie(state.has_stop_signal, state.dies_with_init) =
        std::pair{!state.is_command && coin(), !state.is_command && coin()};
    Story story;
    if (coin())
      story.stop = {coin() ? record::StopReason::kTimeout : record::StopReason::kOutOfMemory, some_time(),
                    coin()};
    if (!story.stop || coin()) story.exit = some_time();
    if (coin()) story.obeys_after = some_time() - kWatchBegan + 1ms;
    for (const Awaited awaited : {Awaited::kContainers, Awaited::kInterrupt, Awaited::kOtherTasks,
                                  Awaited::kNested, Awaited::kService, Awaited::kCleanup, Awaited::kMembers,
                                  Awaited::kFilters, Awaited::kWriters, Awaited::kServers})
      story.stays_until[awaited] = inputs.below(8) == 0 ? kNotEver : some_time();
    SCOPED_TRACE(round);
    const Told told = play(state, story);

    for (const auto& [action, time] : told.actions) ASSERT_EQ(told.times_of(action).size(), 1);
    const auto terminated = told.times_of(Action::kTerminate);
    ASSERT_TRUE(terminated.empty() || (story.stop && terminated[0] >= story.stop->since &&
                                       terminated[0] <= story.stop->since + state.grace / 2));
    ASSERT_TRUE(terminated.empty() || told.times_of(Action::kDescribe).at(0) <= terminated[0]);
    ASSERT_LE(told.concluded,
              std::min(told.exit, story.stop ? story.stop->since + state.grace * 3 / 2 : kNotEver) +
                  3 * (state.grace + 5s) + state.grace + 4s);
    if (told.concluded < told.exit) {
      // Init is killed, which only a stop allows, and only on time.
      const bool is_orderly = story.stop.value().reason != record::StopReason::kOutOfMemory;
      ASSERT_TRUE(!is_orderly || told.concluded == terminated.at(0) + state.grace);
      ASSERT_LE(told.concluded, story.stop->since + state.grace * 3 / 2);
    } else if (!told.times_of(Action::kNoteExit).empty()) {
      ASSERT_EQ(told.times_of(Action::kLeaveJob).size(), state.is_owner ? 1 : 0);
      ASSERT_EQ(told.times_of(Action::kKillService).size(), state.has_service ? 1 : 0);
    }
  }
}

}  // namespace
}  // namespace jobhook::job
