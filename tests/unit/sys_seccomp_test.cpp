#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/sys/seccomp.h"
#include "tests/unit/property.h"

namespace jobhook::sys {
namespace {

// Exits with the errno of `call`, or 0, before anything that the filter would stop can run.
template <typename Call>
void exit_with_result_of(bool confined, Call call) {
  if (confined) confine();
  ::syscall(SYS_exit_group, call() < 0 ? errno : 0);
}

TEST(Confinement, StopsAProgramFromBeingRun) {
  const auto run = [] { return ::execl("/bin/true", "true", nullptr); };
  EXPECT_EXIT(exit_with_result_of(false, run), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_with_result_of(true, run), testing::ExitedWithCode(ENOSYS), "");
}

TEST(Confinement, StopsNetworkSocketsButNotLocalOnes) {
  EXPECT_EXIT(exit_with_result_of(true, [] { return ::socket(AF_INET, SOCK_DGRAM, 0); }),
              testing::ExitedWithCode(ENOSYS), "");
  EXPECT_EXIT(exit_with_result_of(true, [] { return ::socket(AF_UNIX, SOCK_DGRAM, 0); }),
              testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace jobhook::sys
