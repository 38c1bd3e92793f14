#include "lib/doctor/workload.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>

#include "lib/job/model/placement.h"
#include "lib/job/start/submission.h"
#include "lib/job/store/run.h"
#include "lib/sys/child.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/fd.h"
#include "lib/sys/file.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

constexpr auto kHogsLife = 10s;
constexpr auto kLeftoversLife = 60s;

char* map_memory(size_t size, int flags, int fd) {
  void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (address == MAP_FAILED) sys::fail_errno("map {} bytes", size);
  return static_cast<char*>(address);
}

char& first_byte_of(const std::string& segment) {
  const sys::Fd file{::open(segment.c_str(), O_RDWR | O_CLOEXEC)};
  if (!file) sys::fail_errno("open {}", segment);
  return *map_memory(1, MAP_SHARED, file.get());
}

pid_t start_leftover(const std::string& segment) {
  return sys::spawn_background("start the leftover", [&](const sys::Ready& ready, int /*ready_fd*/) {
    ::prctl(PR_SET_NAME, "jobhook-stray");
    ::setsid();
    first_byte_of(segment) = 1;
    ready();
    std::this_thread::sleep_for(kLeftoversLife);
  });
}

pid_t start_hog() {
  return sys::spawn_background("start the hog", [](const sys::Ready& ready, int /*ready_fd*/) {
    constexpr size_t kBite = size_t{1} << 20;
    ::prctl(PR_SET_NAME, "jobhook-hog");
    // Should a limit above the job's run out first, no process of the user's must pay for it.
    sys::try_write_kernel_file("/proc/self/oom_score_adj", "1000");
    char* memory = map_memory(2 * kTrialLimit, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    ready();
    for (size_t taken = 0; taken < 2 * kTrialLimit; taken += kBite) {
      std::memset(memory + taken, 1, kBite);
      std::this_thread::sleep_for(1ms);
    }
    std::this_thread::sleep_for(kHogsLife);
  });
}

bool hog_gets_killed() {
  int status = 0;
  const pid_t hog = start_hog();
  // Whoever is reading about the hog in /proc keeps its memory in use a little longer. Until then, a new page
  // would make this process the next victim.
  for (bool has_exited = false; !has_exited; std::this_thread::sleep_for(50ms))
    has_exited = ::waitpid(hog, &status, WNOHANG) != 0;
  return status == SIGKILL;
}

}  // namespace

void exceed_limit() {
  if (!hog_gets_killed()) sys::fail("{}", kHogSurvived);
}

Observations misbehave() {
  const auto name = job::enclosing_run(sys::current_user());
  const auto run = name ? job::Run::open(job::StateDir::find(sys::current_user()), *name) : std::nullopt;
  if (!run || !run->state.shm_dir || run->state.memory != kTrialLimit)
    sys::refuse("{} is for doctor's own trial job; leave it out", kWorkloadOption);

  const std::string segment = run->shm_path() + "/" + kTrialSegment;
  Observations observations{.why_not_in_job = job::why_not_in_job(run->state, nullptr),
                            .has_tmpfs = run->state.shm_dir->is_tmpfs,
                            .has_huge_pages = run->state.shm_dir->has_huge_pages,
                            .leftover = process::Pidfd::open(start_leftover(segment)).value().identity()};
  observations.shared_memory_works = first_byte_of(segment) == 1;
  observations.hog_was_killed = hog_gets_killed();
  return observations;
}

}  // namespace jobhook::doctor
