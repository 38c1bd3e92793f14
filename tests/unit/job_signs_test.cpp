#include <csignal>

#include "lib/cgroup/path.h"
#include "lib/job/model/idle.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/model/thrashing.h"
#include "lib/process/connections.h"
#include "lib/process/heap.h"
#include "tests/unit/property.h"

// The signs by which a watcher tells what a task is doing.
namespace jobhook::test::signs {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

sys::Duration quiet_after_a_minute(double (*cpu_in_second)(int)) {
  job::IdleClock clock{{}};
  for (int second = 1; second <= 60; ++second) clock.note(cpu_in_second(second), sys::Instant{second * 1s});
  return clock.quiet_time(sys::Instant{60s});
}

TEST(Idleness, HousekeepingIsNoWorkAndASteadyTrickleIs) {
  EXPECT_EQ(quiet_after_a_minute([](int second) { return second == 1        ? 1
                                                         : second % 10 == 0 ? 0.2
                                                                            : 0; }),
            59s);
  EXPECT_LE(quiet_after_a_minute([](int) { return 0.06; }), 2s);
  EXPECT_LE(quiet_after_a_minute([](int second) { return second > 55 ? 1.0 : 0; }), 1s);
}

std::optional<int> second_of_alarm(uint64_t used, uint64_t reread_each_second) {
  job::ThrashingDetector detector;
  for (int second = 0; second < 60; ++second) {
    if (detector.update({100 * kMebibyte, used * kMebibyte, second * reread_each_second * kMebibyte},
                        sys::Instant{second * 1s}))
      return second;
  }
  return std::nullopt;
}

TEST(Thrashing, ItTakesBothAFullLimitAndMuchRereading) {
  EXPECT_EQ(second_of_alarm(100, 500), 5);
  EXPECT_EQ(second_of_alarm(100, 5), 20);
  EXPECT_EQ(second_of_alarm(100, 0), std::nullopt);
  EXPECT_EQ(second_of_alarm(30, 500), std::nullopt);
}

TEST(Interrupts, OneEndsACommandUnlessThatCarriesOn) {
  const auto ends = [](int signal, int exit_code, sys::Duration after) {
    return job::was_ended_by({signal, {}, job::SignalSent::Sender::kCaller}, exit_code, 10s,
                             sys::Instant{after});
  };
  EXPECT_TRUE(ends(SIGTERM, 0, 1s));
  EXPECT_TRUE(ends(SIGINT, 2, 5min));
  EXPECT_FALSE(ends(SIGINT, 0, 5min));
  EXPECT_TRUE(ends(SIGHUP, 129, 1s));
  EXPECT_FALSE(ends(SIGHUP, 0, 1s));
  EXPECT_FALSE(ends(SIGQUIT, 1, 5min));
}

TEST(Heaps, TheLastOptionCountsAndTheCommandLineBeatsTheEnvironment) {
  const std::vector<std::string> environment{"JAVA_TOOL_OPTIONS=-Xmx1g -XX:MaxRAMPercentage=75.0",
                                             "OTHER=-Xmx9g", "NODE_OPTIONS=--max-old-space-size=100"};
  EXPECT_EQ(process::parse_heap_options("java", {}, environment).size, 1024 * kMebibyte);
  EXPECT_EQ(process::parse_heap_options("java", {}, environment).percent, 75);
  EXPECT_EQ(process::parse_heap_options("java", {"-Xmx2m", "-XX:MaxHeapSize=3M"}, environment).size,
            3 * kMebibyte);
  EXPECT_EQ(process::parse_heap_options("node", {"-Xmx2m"}, environment).size, 100 * kMebibyte);
}

TEST(Heaps, AJvmsSpacesAreSummedAndDamageIsBounded) {
  const auto counter = [](std::string name, uint64_t value) {
    name.resize((name.size() + 8) / 8 * 8);
    return name + std::string{reinterpret_cast<const char*>(&value), sizeof value};
  };
  const std::string counters =
      counter("sun.gc.generation.0.space.0.used", 5) + counter("sun.gc.metaspace.used", 100) +
      counter("sun.gc.generation.1.space.0.capacity", 100) + counter("sun.gc.generation.1.space.0.used", 7);
  EXPECT_EQ(process::parse_jvm_memory(counters).value().heap, 12U);
  EXPECT_EQ(process::parse_jvm_memory(counters).value().metaspace, 100U);
  Inputs inputs;
  for (int round = 0; round < 500; ++round)
    EXPECT_LT(process::parse_jvm_memory(inputs.damaged(counters)).value_or(process::JvmMemory{}).heap,
              uint64_t{1} << 50);
}

TEST(Connections, TheOtherEndIsFoundAcrossAddressFamilies) {
  const std::string table =
      "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
      "0: 0100007F:1082 00000000:0000 0A 0:0 0:0 0 0 0 10\n1: 0100007F:9C40 0100007F:1082 01 0:0 0:0 0 0 0 "
      "11\n"
      "0: 0000000000000000FFFF00000100007F:1082 0000000000000000FFFF00000100007F:9C40 01 0:0 0:0 0 0 0 12\n";
  EXPECT_THAT(process::parse_tcp_peers(table, {11}), ElementsAre(12));
  EXPECT_THAT(process::parse_tcp_peers(table, {10}), IsEmpty());
  Inputs inputs;
  for (int round = 0; round < 300; ++round)
    EXPECT_LE(process::parse_tcp_peers(inputs.damaged(table), {11}).size(), 1U);
}

TEST(MountRoots, TheLastMountOfAHierarchyCounts) {
  const cgroup::Path memory{{{"memory", "/docker/a b"}}};
  const std::string point = cgroup::Path{{{"memory", ""}}}.directory().value();
  const std::string mounts = "1 0 0:1 / " + point + " rw - cgroup cgroup rw\n2 1 0:1 /docker/a\\040b " +
                             point + " ro - cgroup cgroup rw\n";
  EXPECT_EQ(cgroup::parse_mount_roots(mounts, memory), memory);
  Inputs inputs;
  for (int round = 0; round < 300; ++round)
    EXPECT_LE(cgroup::parse_mount_roots(inputs.damaged(mounts), memory).paths.size(), 1U);
}

}  // namespace
}  // namespace jobhook::test::signs
