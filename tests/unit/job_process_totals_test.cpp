#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <vector>

#include "lib/job/usage/process_table.h"
#include "lib/job/usage/process_totals.h"
#include "lib/sys/child.h"

namespace jobhook::job {
namespace {

// The test is the task's first process. Only bytes written are compared, since reading /proc counts as I/O.
class ReapedDuringASample : public testing::Test {
 protected:
  static constexpr uint64_t kMebibyte = uint64_t{1} << 20;

  void SetUp() override { ASSERT_EQ(::prctl(PR_SET_CHILD_SUBREAPER, 1), 0); }
  void TearDown() override { ::prctl(PR_SET_CHILD_SUBREAPER, 0); }

  // Writes 1 MiB, tells its pid, and exits when the other end of `lifeline` is closed.
  [[noreturn]] static void live(const sys::Pipe& ready, const sys::Pipe& lifeline) {
    sys::close_all_but({ready.write.get(), lifeline.read.get()});
    std::vector<char> bytes(kMebibyte);
    const pid_t pid = ::getpid();
    ::_exit(static_cast<int>(::write(::open("/dev/null", O_WRONLY), bytes.data(), bytes.size()) < 0 ||
                             ::write(ready.write.get(), &pid, sizeof pid) < 0 ||
                             ::read(lifeline.read.get(), bytes.data(), 1) < 0));
  }

  static pid_t await_pid(const sys::Pipe& ready) {
    pid_t pid = 0;
    EXPECT_EQ(::read(ready.read.get(), &pid, sizeof pid), sizeof pid);
    return pid;
  }

  static void reap(pid_t pid, sys::Pipe& lifeline) {
    lifeline.write = {};
    ASSERT_EQ(::waitpid(pid, nullptr, 0), pid);
  }

  static std::vector<process::Stat> list(const std::vector<pid_t>& pids) {
    std::vector<process::Stat> listed{process::read_stat(::getpid()).value()};
    for (const pid_t pid : pids) listed.push_back(process::read_stat(pid).value());
    return listed;
  }

  uint64_t mebibytes_after(const std::vector<process::Stat>& listed) {
    totals_.update(listed);
    return (totals_.sum().io.value().written_chars - written_before_) / kMebibyte;
  }

  sys::Pipe ready_ = sys::make_pipe();
  sys::Pipe child_lifeline_ = sys::make_pipe();
  ProcessTotals totals_;

 private:
  uint64_t written_before_ = process::read_io(::getpid()).value().written_chars;
};

TEST_F(ReapedDuringASample, AChildCountsOnce) {
  if (::fork() == 0) live(ready_, child_lifeline_);
  const pid_t child = await_pid(ready_);
  const auto listed = list({child});
  EXPECT_EQ(mebibytes_after(listed), 1);
  reap(child, child_lifeline_);
  EXPECT_EQ(mebibytes_after(listed), 1);
  EXPECT_EQ(mebibytes_after(list({})), 1);
}

TEST_F(ReapedDuringASample, AnOrphanWhoseParentWasNeverListedCountsOnce) {
  sys::Pipe orphan_lifeline = sys::make_pipe();
  const pid_t child = ::fork();
  if (child == 0) live(ready_, ::fork() == 0 ? orphan_lifeline : child_lifeline_);
  const pid_t orphan = await_pid(ready_) + await_pid(ready_) - child;
  const auto listed = list({orphan});
  reap(child, child_lifeline_);
  EXPECT_EQ(mebibytes_after(listed), 2);
  reap(orphan, orphan_lifeline);
  EXPECT_EQ(mebibytes_after(list({})), 2);
}

TEST_F(ReapedDuringASample, InitsLastFiguresReplaceThoseThatWereSeen) {
  if (::fork() == 0) live(ready_, child_lifeline_);
  const process::Stat init = process::read_stat(await_pid(ready_)).value();
  totals_.await_exit(init.pid);
  totals_.update({init});
  reap(init.pid, child_lifeline_);
  totals_.update({init});
  totals_.update({});
  EXPECT_TRUE(totals_.has(init.pid));
  totals_.note_exit(init.pid, init.start_time, {.io = process::Io{0, 50 * kMebibyte}});
  EXPECT_EQ(totals_.sum().io.value().written_chars, 50 * kMebibyte);
}

TEST(ProcessTree, KeepsAParentThatASignalEndedBeforeItsChild) {
  constexpr pid_t kReaper = 5'000'000;  // Above any real pid.
  const process::Stat shell{
      .pid = kReaper + 1, .name = "sh", .state = 'S', .parent = kReaper, .threads = 1, .resident_pages = 1};
  process::Stat child = shell;
  child.pid = shell.pid + 1;
  child.parent = shell.pid;
  ProcessTable table{RunState{}, Task{}, {}};
  table.note({shell, child});
  const sys::Instant signalled = sys::now();
  child.parent = kReaper;
  table.note({child});

  const auto tree = table.tree_of({child}, signalled, 10);
  ASSERT_EQ(tree.size(), 2);
  EXPECT_EQ(tree[0].pid, shell.pid);
  EXPECT_EQ(tree[1].parent, shell.pid);
}

}  // namespace
}  // namespace jobhook::job
