#include "lib/job/watch/schedule.h"
#include "lib/sys/child.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

bool never_over() { return false; }

TEST(Schedule, ADutyThatFailsKeepsNoOtherFromItsTurnAndIsTriedAgain) {
  Schedule schedule;
  std::string done;
  schedule.add(Duty::kSample, {}, [&] {
    done += "s";
    return Schedule::kNever;
  });
  schedule.add(Duty::kRefresh, {}, [&] {
    done += "r";
    if (done.size() == 1) sys::fail("once");
    return Schedule::kNever;
  });
  schedule.turn(never_over);
  schedule.turn(never_over);
  EXPECT_EQ(done, "rsr");
}

TEST(Schedule, ADescriptorMakesOnlyItsOwnDutyDue) {
  Schedule schedule;
  std::string done;
  const sys::Pipe quiet = sys::make_pipe();
  const sys::Pipe ready = sys::make_pipe();
  sys::write_all(ready.write.get(), "!", "a pipe");
  const auto add = [&](Duty duty, char mark, const sys::Pipe& pipe) {
    schedule.add(
        duty, Schedule::kNever,
        [&done, mark] {
          done += mark;
          return Schedule::kNever;
        },
        [&](sys::PollSet& set) { add_readable(set, pipe.read.get()); });
  };
  add(Duty::kCourse, 'c', quiet);
  add(Duty::kReap, 'r', ready);
  add(Duty::kLead, 'l', quiet);
  schedule.turn(never_over);
  EXPECT_EQ(done, "r");
}

}  // namespace
}  // namespace jobhook::job
