#pragma once

#include <sched.h>

namespace jobhook::sys {

// Keeps this process, and any that it forks meanwhile, on the CPU where it is. For a child that its parent
// only waits for: the kernel would wake an idle CPU for it, which takes a virtual machine milliseconds.
class StayOnCpu {
 public:
  StayOnCpu() {
    const int cpu = ::sched_getcpu();
    if (cpu < 0 || ::sched_getaffinity(0, sizeof allowed_, &allowed_) != 0) return;
    cpu_set_t here{};
    CPU_SET(cpu, &here);
    is_held_ = ::sched_setaffinity(0, sizeof here, &here) == 0;
  }
  StayOnCpu(const StayOnCpu&) = delete;
  StayOnCpu& operator=(const StayOnCpu&) = delete;
  ~StayOnCpu() { release(); }

  // The child must call it too.
  void release() const {
    if (is_held_) ::sched_setaffinity(0, sizeof allowed_, &allowed_);
  }

 private:
  cpu_set_t allowed_{};
  bool is_held_ = false;
};

}  // namespace jobhook::sys
