#include "lib/process/suspension.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>

#include <csignal>
#include <set>
#include <system_error>
#include <utility>

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

constexpr const char* kTracerName = "jobhook-hold";

bool interrupt(pid_t thread) {
  return ::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) == 0 &&
         ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == 0;
}

// A thread that has yet to stop can start another.
bool interrupt_threads(const Pidfd& process) {
  if (!interrupt(process.pid()) || process.has_exited()) return false;
  std::set<pid_t> seen{process.pid()};
  for (size_t before = 0; before < seen.size();) {
    before = seen.size();
    for (const auto& entry : sys::list_directory(proc_path(process.pid(), "task"))) {
      const auto thread = sys::to_number<pid_t>(entry.name);
      if (thread && seen.insert(*thread).second) interrupt(*thread);
    }
  }
  return true;
}

}  // namespace

std::unique_ptr<Suspension> Suspension::of(const Pidfd& process) {
  std::unique_ptr<Suspension> suspension{new Suspension};
  std::packaged_task<bool()> start{[&] { return interrupt_threads(process); }};
  std::future<bool> has_started = start.get_future();
  // The thread's exit detaches it from every thread, also one that is not yet stopped, or is a zombie.
  auto trace = [start = std::move(start), end = suspension->end_.get_future()]() mutable {
    sigset_t all{};
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    ::prctl(PR_SET_NAME, kTracerName);
    start();
    end.wait();
  };
  try {
    suspension->tracer_ = std::thread{std::move(trace)};
  } catch (const std::system_error&) {
    return nullptr;
  }
  return has_started.get() ? std::move(suspension) : nullptr;
}

Suspension::~Suspension() {
  end_.set_value();
  if (tracer_.joinable()) tracer_.join();
}

bool is_suspended(const Stat& stat) {
  const auto tracer = sys::keyed_number(read_summary(proc_path(stat.pid, "status")), "TracerPid:");
  return tracer > 0U && read_name(static_cast<pid_t>(*tracer)) == kTracerName;
}

}  // namespace jobhook::process
