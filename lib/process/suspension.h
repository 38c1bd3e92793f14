#pragma once

#include <future>
#include <memory>
#include <thread>

#include "lib/process/process.h"

namespace jobhook::process {

// Keeps a process from running for as long as this lasts. A thread of its own is the process's tracer, and
// does nothing else. Unlike SIGSTOP, that is hidden from the parent. Unlike a freezer, it needs no cgroup,
// and the kernel undoes it if this process is killed. A signal stays pending meanwhile, and after SIGKILL the
// parent hears of the exit only once this has gone.
class Suspension {
 public:
  // Null if the process has a debugger or has gone, or if this user may not trace it.
  static std::unique_ptr<Suspension> of(const Pidfd& process);
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;
  ~Suspension();

 private:
  Suspension() = default;

  std::promise<void> end_;
  std::thread tracer_;
};

bool is_suspended(const Stat& stat);

}  // namespace jobhook::process
