#include "lib/job/end/stop.h"

#include <algorithm>
#include <csignal>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/job/cgroups/detach.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/store/restarts.h"
#include "lib/job/trace/tracing.h"
#include "lib/process/tree.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {

namespace {

void save_stop(Run& run, const std::optional<std::string>& step, record::StopReason reason,
               const std::optional<Task>& asker) {
  using record::StopReason;
  if (!run.exists()) return;
  // All but the first to ask need go no further.
  const auto asking = asker ? run.task(asker->id) : std::nullopt;
  const bool is_closed = step ? run.step(*step).value_or(StepState{}).is_stopped : run.state.is_ending;
  if (is_closed && asking && asking->stop) return;
  bool was_closed = false;
  if (reason != StopReason::kKill) record::attempt([&] { refuse_restarts(run, step, reason); });
  if (auto stored = step ? run.step(*step) : std::nullopt; reason != StopReason::kKill && (stored || !step)) {
    was_closed = close_for(reason, run.state, stored ? &*stored : nullptr, sys::now());
    stored ? run.save(*stored) : run.save();
  }
  bool stopped_any = false;
  std::vector<Task> tasks = run.tasks();
  const bool has_containers = std::ranges::any_of(tasks, &Task::is<Container>);
  for (Task& task : tasks) {
    const bool has_stopped_itself = asker && asker->id == task.id && asker->stop;
    if (!is_stopped_by(task, step, reason) || !(has_stopped_itself || run.is_live(task))) continue;
    task.stop = has_stopped_itself ? *asker->stop : Stopping{reason, sys::now(), has_containers};
    run.save(task);
    stopped_any |= !task.is<Hold>() && !(has_stopped_itself && was_closed);
  }
  // A held job can run out of time with no task to stop.
  const bool is_news = stopped_any || (reason == StopReason::kTimeout && !step && !was_closed);
  if (is_news && run.state.is_recorded) run.record(record::Stop{step, reason});
  if (is_news && reason == StopReason::kTimeout) save_flight_record(run, "timeout");
  // Each watcher asks in its turn, and telling them once is enough. A command may be repeating one that died.
  if (stopped_any || !was_closed || reason == StopReason::kEnd) run.notify_watchers();
}

}  // namespace

void request_stop(Run& run, const std::optional<std::string>& step, record::StopReason reason,
                  const std::optional<Task>& asker) {
  run.change([=](Run& locked) { save_stop(locked, step, reason, asker); });
}

void leave_job(Run& run, const Task& owner) {
  run.change([owner](Run& locked) {
    if (!locked.keeper()) save_stop(locked, std::nullopt, record::StopReason::kOwner, owner);
  });
}

void stop_extern_step(const Run& run, sys::Instant kill_time) {
  const auto adopted = run.task(kExternId);
  if (!adopted) return;
  const auto processes = process_set_for(run, *adopted);
  if (sys::now() < kill_time) {
    const auto servers = signal_work(run, *adopted, *processes, SIGTERM, [](const Task&) { return true; });
    processes->resume();
    sys::wait_until(kill_time, [&] { return !processes->has_any_but(servers); });
    if (!servers.empty() && sys::now() < kill_time) processes->signal(SIGTERM);
    sys::wait_until(kill_time, [&] { return !processes->has_any_but({}); });
  }
  processes->kill_all(sys::now() + 10s);
}

void apply_oom_policy(Run& run, const std::string& step) {
  const auto policy = run.state.on_oom.value_or(config::OnOom::kContinue);
  if (policy == config::OnOom::kContinue) return;
  if (policy == config::OnOom::kKillStep && step == record::kExternStep) return stop_extern_step(run, {});
  request_stop(run, policy == config::OnOom::kKillStep ? std::optional{step} : std::nullopt,
               record::StopReason::kOutOfMemory);
}

void give_back(Run& run, const std::vector<Adoptee>& adoptees) {
  const sys::Lock lock = run.lock();
  auto step = run.task(kExternId);
  if (!step) return;
  auto* tracked = std::get_if<Tracked>(&step->placed()->row);
  std::set<pid_t> done;
  for (const auto& [identity, origin] : adoptees) {
    const auto adoptee = done.contains(identity.pid) ? std::nullopt : process::Pidfd::open(identity);
    if (!adoptee) continue;
    std::vector<process::Stat> family = process::descendants(identity.pid);
    family.insert(family.begin(), adoptee->stat());
    std::vector<pid_t> moved;
    for (const process::Stat& stat : family) {
      const auto member = process::Pidfd::open(stat);
      if (!member || !done.insert(stat.pid).second) continue;
      if (tracked != nullptr) tracked->selector.released.push_back(member->identity());
      if (!step->level.empty() && sys::is_within(cgroup::Path::of_process(stat.pid).memory(), step->level))
        moved.push_back(stat.pid);
    }
    if (!moved.empty() && !move_back(run.user(), origin, moved))
      sys::fail("cannot give process {} back to its cgroup", identity.pid);
  }
  run.save(*step);
  run.notify_leader();
  record::inform("job {}: a task failed to start, so the processes adopted for it were given back",
                 sys::quote(run.state.job));
}

}  // namespace jobhook::job
