#include "lib/job/control/live.h"

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/cgroup/members.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/store/copies.h"
#include "lib/job/store/foreign_runs.h"
#include "lib/job/store/format.h"
#include "lib/job/store/last_runs.h"
#include "lib/job/store/restarts.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/usage/levels.h"
#include "lib/job/watch/recovery.h"
#include "lib/record/log.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"

namespace jobhook::job {
namespace {

LiveRun describe(const Run& run) {
  LiveRun live{.job = run.state.job, .run = run.state.id, .record = run.state.record};
  const auto add = [&](const auto& event) { live.latest_usage.push_back(record::to_line(event)); };
  JobProgress levels = run.job_progress();
  std::vector<std::string> ids = run.task_ids();
  ids.emplace_back(kExternId);
  for (const std::string& id : ids) {
    const auto progress = run.progress(id);
    if (!progress) continue;
    add(record::UsageSoFar{progress->samples.step, progress->samples.task, progress->usage});
    if (!progress->samples.points.empty()) add(progress->samples);
    if (!progress->processes.empty())
      add(record::Processes{progress->samples.step, progress->samples.task, progress->processes});
    levels.steps.try_emplace(progress->samples.step);
  }
  for (auto& [step, progress] : levels.steps) {
    add(step_usage(run, step, progress));
  }
  if (const auto trace = trace_so_far(run)) add(*trace);

  add(job_usage(run, levels.job));
  return live;
}

// A process that was killed while it made or removed a run's directory leaves one with no state in it.
void remove_if_stateless(const StateDir::Handle& home, const std::string& name) {
  const sys::Lock lock = home->lock_job(Run::label_in(name));
  if (!Run::open(home, name)) home->runs().remove_tree(name);
}

void prune_index(const StateDir::Handle& home) {
  home->prune_index([&](const TaskRef& ref) {
    const auto run = Run::open(home, ref.run);
    return !run || !run->task(ref.task);
  });
}

}  // namespace

std::vector<LiveRun> running_runs(const Context& context, const std::optional<std::string>& job) {
  const auto home = StateDir::find(context.user);
  if (!home) return {};
  const sys::Instant deadline = sys::now() + 30s;
  std::vector<LiveRun> live;
  const std::vector<std::string> names = home->runs().names();
  if (!names.empty() || !home->ledgers().names().empty()) record::attempt(resume_stopped_helpers);
  for (const std::string& name : names) {
    const bool is_wanted = !job || Run::label_in(name) == sys::label(*job);
    record::attempt([&] {
      auto run = Run::open(home, name);
      if (!run) return remove_if_stateless(home, name);
      // Another job's teardown is no reason to wait.
      record::attempt([&] { recover(*run, is_wanted ? deadline : sys::Instant{}); });
      run->reload();
      if (is_wanted && run->exists() && run->state.is_recorded) live.push_back(describe(*run));
    });
  }
  for (const ForeignRun& foreign : foreign_runs(home->root())) {
    const std::string label = Run::label_in(foreign.name);
    if (!job || label == sys::label(*job))
      live.push_back({label, foreign.name.substr(label.size() + 1), {.records = context.records}, {}, true});
  }
  record::attempt([&] { prune_index(home); });
  record::attempt([&] { recover_ledgers(*home); });
  return live;
}

void copy_records_for(const sys::User& user, uid_t reader) {
  const auto home = StateDir::find(user);
  for (const std::string& name : home ? home->runs().names() : std::vector<std::string>{}) {
    const auto run = Run::open(home, name);
    for (const Reader& each : run ? run->state.readers : std::vector<Reader>{}) {
      if (each.account.uid == reader) copy_record(*run, each, Stage::kRunning, describe(*run).latest_usage);
    }
  }
}

std::optional<record::LastRun> last_run(const Context& context, const std::string& folder) {
  const auto home = StateDir::find(context.user);
  return home ? find_last_run(*home, context.records, folder) : std::nullopt;
}

void flush_records(const Context& context) {
  if (const auto home = StateDir::find(context.user)) record::attempt([&] { flush_outboxes(*home); });
}

size_t collect_orphans(const Context& context) {
  const auto home = StateDir::make(context.user);
  prune_restart_notes(*home);
  const sys::Dir& stuck = home->stuck();
  for (const std::string& name : stuck.names()) {
    const auto tree = sys::state_in<Tree>(stuck.read(name));
    if (!tree || remove_tree(*home, *tree)) stuck.remove(name);
  }
  if (!cgroup::Path::own().in("memory")) return 0;
  Tree tree = default_tree(inspect_host(context));
  const std::string user_level = user_path(tree, context.user.uid);
  tree.job = user_level + "/";

  const sys::Lock lock = home->lock_shared();
  std::set<std::string> orphans;
  // A runtime can make a level again, in any hierarchy, after its job has gone.
  for (const std::string& directory : cgroup::Path::at(user_level).directories()) {
    for (const auto& entry : sys::list_directory(directory)) {
      if (entry.is_directory) orphans.insert(user_level + "/" + entry.name);
    }
  }
  for (const std::string& name : home->runs().names()) orphans.erase(job_path(tree, context.user.uid, name));
  for (const ForeignRun& foreign : foreign_runs(home->root()))
    orphans.erase(job_path(tree, context.user.uid, foreign.name));
  std::erase_if(orphans, [](const std::string& path) { return !cgroup::is_empty(cgroup::Cgroup::at(path)); });
  Levels levels{tree, context.user};
  for (const std::string& path : orphans) levels.remove(path);
  if (!orphans.empty() || cgroup::Cgroup::at(sys::parent_of(user_level)).exists())
    levels.prune_shared_levels();
  return orphans.size();
}

}  // namespace jobhook::job
