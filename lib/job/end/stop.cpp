#include "lib/job/end/stop.h"

#include <csignal>

#include "lib/job/state/restarts.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/watch/members.h"

namespace jobhook::job {
namespace {

bool stop_tasks(const Run& run, const std::optional<std::string>& step, record::StopReason reason) {
  bool stopped_any = false;
  for (TaskState& task : run.tasks()) {
    const bool is_hold = task.kind == Kind::kHold;
    const bool is_spared = is_hold ? step || reason == record::StopReason::kKill : step && task.step != *step;
    if (is_spared || task.stop || !is_live(run, task)) continue;
    task.stop = {reason, sys::now()};
    run.save(task);
    stopped_any |= !is_hold;
  }
  return stopped_any;
}

}  // namespace

void request_stop(Run& run, const std::optional<std::string>& step, record::StopReason reason) {
  const sys::Lock lock = run.lock();
  if (!run.exists()) return;
  bool was_closed = false;
  if (reason != record::StopReason::kKill) {
    refuse_restarts(run, step);
    if (auto stored = step ? run.step(*step) : std::nullopt) {
      // An OOM kill ends what the step is running; only its time and its owner can't come back.
      was_closed = stored->is_stopped;
      stored->is_stopped |= reason != record::StopReason::kOutOfMemory;
      run.save(*stored);
    } else if (!step) {
      was_closed = std::exchange(run.state.is_ending, true);
      if (!was_closed && reason != record::StopReason::kOutOfMemory)
        run.state.kill_time = sys::now() + run.state.grace;
      run.save();
    }
  }
  const bool stopped_any = stop_tasks(run, step, reason);
  // A held job can run out of time with no task to stop.
  const bool is_news = stopped_any || (reason == record::StopReason::kTimeout && !step && !was_closed);
  if (is_news && run.state.is_recorded) run.record({record::to_line(record::Stop{step, reason})});
  if (is_news && reason == record::StopReason::kTimeout) save_flight_record(run, "timeout");
  // Each watcher asks in its turn, and one ring serves all. A command may be repeating one that died unheard.
  if (stopped_any || !was_closed || reason == record::StopReason::kEnd) ring_watchers(run);
}

void stop_extern_step(const Run& run, sys::Instant kill_time) {
  const auto adopted = run.task(kExternId);
  if (!adopted) return;
  Members members{run, *adopted};
  if (sys::now() < kill_time) {
    members.signal(SIGTERM);
    sys::wait_until(kill_time, [&] { return std::ranges::all_of(members.list(), &process::Stat::is_dead); });
  }
  members.kill_all(sys::now() + 10s);
}

void ring_watchers(const Run& run) {
  for (const std::string& id : run.task_ids()) sys::Post::ring(run.dir(), post_of(id));
}

}  // namespace jobhook::job
