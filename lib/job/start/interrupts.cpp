#include "lib/job/start/interrupts.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <vector>

#include "lib/job/model/life_cycle.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// No signal waits longer than this for the bookkeeping.
constexpr sys::Duration kLongestDelay = 500ms;

bool is_ignored(int signal) {
  struct sigaction action {};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

// Under nohup a hangup means nothing, and a script that ends with `kill 0` has not been cancelled.
bool is_interrupt(const SignalRelay::Received& received, pid_t command) {
  return sys::has(kInterrupts, received.signal) && !is_ignored(received.signal) &&
         received.sender != command &&
         std::ranges::count(process::ancestors(received.sender), ::getpid(), &process::Stat::pid) == 0;
}

// Returns whether the task is still there.
bool note_interrupt(const Run& run, const std::string& task_id, int signal) {
  auto task = run.task(task_id);
  if (!task) return false;
  task->workload()->signalled = {signal, sys::now(), SignalSent::Sender::kCaller};
  run.save(*task);
  return true;
}

}  // namespace

void relay_signals(SignalRelay& relay, Run& run, const std::string& task_id, const process::Pidfd& command,
                   bool are_early) {
  // A signal to the whole process group may have ended the command already. Its watcher then finds the signal
  // still pending here, or else waits for this lock.
  sigset_t pending{};
  ::sigpending(&pending);
  const bool may_be_interrupted =
      std::ranges::any_of(kInterrupts, [&](int signal) { return ::sigismember(&pending, signal) == 1; });
  auto lock = may_be_interrupted ? run.try_lock(kLongestDelay) : std::nullopt;
  const std::vector<SignalRelay::Received> signals = relay.take(::getpgid(command.pid()), are_early);
  record::attempt([&] {
    const auto interrupt =
        std::ranges::find_if(signals, [&](const auto& one) { return is_interrupt(one, command.pid()); });
    if (interrupt == signals.end()) return;
    if (!may_be_interrupted) lock = run.try_lock(kLongestDelay);
    if (!lock || !note_interrupt(run, task_id, interrupt->signal)) return;
    lock.reset();
    // So that it sees what the processes were doing.
    interrupt->has_reached_command ? void(run.notify_watcher(task_id))
                                   : run.await_refresh({task_id}, kLongestDelay);
  });
  lock.reset();
  for (const SignalRelay::Received& received : signals) {
    if (!received.has_reached_command) command.signal(received.signal);
  }
}

}  // namespace jobhook::job
