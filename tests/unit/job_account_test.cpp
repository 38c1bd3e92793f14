#include "lib/job/model/account.h"
#include "lib/sys/text.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

// A machine whose every page is known, from which snapshots are taken as the kernel would give them.
class PagedMachine {
 public:
  explicit PagedMachine(test::Inputs& inputs) {
    // A command in a cgroup or in none, beneath which others run in its cgroup, in one within it, or in their
    // own.
    for (uint64_t count = 1 + inputs.below(6); tasks_.size() < count;) {
      const std::string id = std::to_string(tasks_.size());
      const auto parent =
          tasks_.empty() || inputs.below(3) == 0 ? std::nullopt : std::optional{inputs.below(tasks_.size())};
      TaskReading task{inputs.one_of({"x", "y"}), id, inputs.one_of({"a", "b"}), parent.has_value(),
                       parent ? tasks_[*parent].cgroup : "/session"};
      if (inputs.below(2) == 0) {
        task.cgroup = (parent && inputs.below(2) == 0 ? task.cgroup : "/jobs") + "/" + id;
        task.counters.emplace();
      }
      for (uint64_t processes = 1 + inputs.below(3); processes > 0; --processes) {
        const auto pid = static_cast<pid_t>(sizes_.size() + 2);
        sizes_[pid] = inputs.below(1000);
        cgroups_[pid] = task.cgroup;
        task.members.push_back(pid);
        // Its descendants are the members of a task that is tracked.
        if (parent && !tasks_[*parent].counters) tasks_[*parent].members.push_back(pid);
      }
      tasks_.push_back(task);
    }
  }

  [[nodiscard]] Snapshot snapshot(Precision precision) const {
    Snapshot seen{.precision = precision, .tasks = tasks_, .most_freed = 0};
    for (TaskReading& task : seen.tasks) {
      for (const auto& [pid, size] : sizes_) {
        if (task.counters && sys::is_within(cgroups_.at(pid), task.cgroup))
          *task.counters += {.used = size, .certain = size};
        if (!task.counters && sys::has(task.members, pid))
          seen.processes[pid] = {{.pid = pid}, {{.anonymous = size}}, process::Pages{.anonymous = size}};
      }
    }
    return seen;
  }

  [[nodiscard]] uint64_t total() const {
    uint64_t sum = 0;
    for (const auto& [pid, size] : sizes_) sum += size;
    return sum;
  }

 private:
  std::vector<TaskReading> tasks_;
  std::map<pid_t, uint64_t> sizes_;
  std::map<pid_t, std::string> cgroups_;
};

TEST(Account, EachPageCountsOnceHoweverTasksNest) {
  test::Inputs inputs;
  for (int round = 0; round < 2000; ++round) {
    const PagedMachine machine{inputs};
    Memory runs;
    Memory steps;
    Memory tasks;
    for (const auto& [name, run] :
         account(machine.snapshot(round % 2 == 0 ? Precision::kExact : Precision::kRough))) {
      runs += run.total;
      for (const auto& [step, memory] : run.steps) steps += memory;
      for (const auto& [id, memory] : run.tasks) tasks += memory;
    }
    ASSERT_EQ(runs.used, machine.total()) << round;
    ASSERT_EQ(runs.certain, machine.total()) << round;
    ASSERT_EQ(steps.used, machine.total()) << round;
    ASSERT_EQ(tasks.used, machine.total()) << round;
  }
}

Snapshot one_tracked_task(Precision precision, const std::vector<ProcessReading>& processes) {
  Snapshot seen{.precision = precision, .tasks = {{"r", "t", "s"}}};
  for (const ProcessReading& process : processes) {
    const auto pid = static_cast<pid_t>(seen.processes.size() + 2);
    seen.tasks.front().members.push_back(pid);
    seen.processes[pid] = process;
  }
  return seen;
}

TEST(Account, TheJobsSharedMemoryCountsOnce) {
  Snapshot seen{.tasks = {{"r", "0", "a", true, "/c", Memory{.used = 90, .shared = 40}},
                          {"r", "1", "b"},
                          {"r", "2", "b"}},
                .shm_dirs = {{"r", {7, 50}}}};
  const process::SharedUse segment{{process::SharedObject::Kind::kSegment, 1, 2}, 5};
  const process::SharedUse file_in_dir{{process::SharedObject::Kind::kFile, 7, 3}, 20};
  seen.tasks[1].objects = seen.tasks[2].objects = {segment, file_in_dir};
  EXPECT_EQ(account(seen)["r"].total.used, 90 + 10 + 5);
}

TEST(Account, PagesThatAreMappedDuringTheSnapshotCountOnce) {
  // The first had the mapping to itself when it was read, and the second had joined it by its own turn.
  const ProcessReading first{.resident = {{.shared = 200, .file = 200}},
                             .share = process::Pages{.shared = 200, .file = 200}};
  const ProcessReading second{.share = process::Pages{.shared = 100, .file = 100},
                              .mapped_meanwhile = {.shared = 200, .file = 200}};
  const Memory total = account(one_tracked_task(Precision::kExact, {first, second}))["r"].total;
  EXPECT_EQ(std::pair(total.used, total.cache), std::pair(uint64_t{200}, uint64_t{200}));
}

TEST(Account, PagesThatWereGivenUpAreCache) {
  const ProcessReading process{.resident = {{.anonymous = 300}},
                               .share = process::Pages{.anonymous = 60, .freed = 240}};
  EXPECT_EQ(account(one_tracked_task(Precision::kExact, {process}))["r"].total.used, 60);
  Snapshot rough = one_tracked_task(Precision::kRough, {process});
  EXPECT_EQ(account(rough)["r"].total.certain, 0);
  rough.most_freed = 240;
  EXPECT_EQ(account(rough)["r"].total.certain, 60);
}

TEST(Account, AForkAddsNothingCertainToARoughSum) {
  constexpr uint64_t kForkedNotExecuted = 0x40;
  Snapshot seen = one_tracked_task(
      Precision::kRough,
      {{.resident = {{.anonymous = 100}}}, {{.flags = kForkedNotExecuted}, {{.anonymous = 100}}}});
  seen.most_freed = 0;
  const Memory total = account(seen)["r"].total;
  EXPECT_EQ(std::pair(total.used, total.certain), std::pair(uint64_t{200}, uint64_t{100}));
}

}  // namespace
}  // namespace jobhook::job
