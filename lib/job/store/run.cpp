#include "lib/job/store/run.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "lib/cgroup/members.h"
#include "lib/job/model/admission.h"
#include "lib/job/model/life_cycle.h"
#include "lib/job/store/format.h"
#include "lib/job/store/last_runs.h"
#include "lib/record/log.h"
#include "lib/record/syslog.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Others can change a file at any time, so it is read often.
// It is seldom different, and parsing costs far more than reading.
template <typename Value>
std::pair<std::string, Value>& last_seen() {
  static std::pair<std::string, Value> text_and_value;
  return text_and_value;
}

template <typename Value>
std::optional<Value> load(const sys::Dir& dir, const std::string& name) {
  auto text = dir.read(name);
  if (!text || text->empty()) return std::nullopt;
  if (*text != last_seen<Value>().first) {
    auto json = sys::parse_state(*text);
    if (!json) {  // It may have been overwritten in place just then.
      std::this_thread::sleep_for(10ms);
      text = dir.read(name).value_or("");
      json = sys::parse_state(*text);
    }
    if (!json) return std::nullopt;

    last_seen<Value>() = {std::move(*text), json->template get<Value>()};
  }
  return last_seen<Value>().second;
}

template <typename Value>
void store(const sys::Dir& dir, const std::string& name, const Value& value) {
  last_seen<Value>() = {sys::to_text(Json(value)), value};
  dir.write_padded(name, last_seen<Value>().first);
}

constexpr std::array kFindingKinds{record::OomKill::kName, record::Stop::kName, record::Escape::kName,
                                   record::TaskStart::kName, record::TaskEnd::kName};

Json finding_in(const Json& line) {
  const auto only = [&](std::string_view keys) {
    Json gist;
    for (const std::string_view key : sys::split(keys)) gist[std::string{key}] = line[std::string{key}];
    return gist;
  };
  if (line["event"] == record::TaskStart::kName)
    return only("event time step task name image container command parent is_owner is_nested limits");
  if (line["event"] == record::TaskEnd::kName)
    return only("event time step task exit_code stopped_by leftover_count leftovers unkillable");
  return line;
}

std::string step_file(const std::string& step) { return "step." + sys::label(step); }
std::string progress_file(const std::string& task_id) { return "progress." + task_id; }
std::string watch_lock_file(const std::string& task_id) { return "watch." + task_id; }

}  // namespace

Run::Run(StateDir::Handle home, std::string name, sys::Dir dir, sys::Dir tasks, RunState stored)
    : state{std::move(stored)},
      home_{std::move(home)},
      name_{std::move(name)},
      dir_{std::move(dir)},
      tasks_{std::move(tasks)} {}

std::optional<Run> Run::open(const StateDir::Handle& home, const std::string& name) {
  auto dir = home ? home->runs().child(name) : std::nullopt;
  auto state = dir ? load<RunState>(*dir, "run") : std::nullopt;
  auto tasks = state ? dir->child("tasks") : std::nullopt;
  if (!tasks) return std::nullopt;
  return Run{home, name, std::move(*dir), std::move(*tasks), std::move(*state)};
}

Run Run::reopen(const sys::User& user, const std::string& name) {
  auto run = open(StateDir::find(user), name);
  if (!run) sys::fail("the state of run {} has gone", name);
  return std::move(*run);
}

std::vector<Run> Run::all_of(const StateDir::Handle& home, const std::string& job) {
  std::vector<Run> runs;
  for (const std::string& name : home ? home->runs_of(sys::label(job)) : std::vector<std::string>{}) {
    auto run = open(home, name);
    if (run && run->state.job != job) {
      sys::refuse("the job names {} and {} can't be told apart; choose another", sys::quote(job),
                  sys::quote(run->state.job));
    }
    if (run) runs.push_back(std::move(*run));
  }
  std::ranges::sort(runs, {}, [](const Run& run) { return run.state.began_at; });
  return runs;
}

Run Run::create(const StateDir::Handle& home, RunState state) {
  const std::string name = run_name(state);
  sys::Dir dir = home->runs().make_new_child(name);
  sys::Dir tasks = dir.make_new_child("tasks");
  sys::FifoLock::create(dir, kLeaderLock);
  sys::FifoLock::create(dir, kEndLock);
  Run run{home, name, std::move(dir), std::move(tasks), std::move(state)};
  run.save();
  note_last_run(*home, run.state.record);
  return run;
}

sys::Lock Run::lock() {
  sys::Lock lock = home_->lock_job(label_in(name_), waits_for_lock ? kLockPatience : 0s);
  reload();
  return lock;
}

void Run::change(Change change) {
  changes_.push_back(std::move(change));
  make_changes();
}

void Run::make_changes() {
  while (!changes_.empty()) {
    std::optional<sys::Lock> held;
    try {
      held = lock();
    } catch (const sys::Error& error) {
      if (error.is_busy() && !waits_for_lock) return;
      changes_.pop_front();
      throw;
    }
    const Change first = std::move(changes_.front());
    changes_.pop_front();
    first(*this);
  }
}

void Run::change_task(const std::string& id, const std::function<void(Task&)>& edit) {
  change([id, edit](const Run& run) {
    if (auto stored = run.task(id)) {
      edit(*stored);
      run.save(*stored);
    }
  });
}

std::vector<int> Run::descriptors() const {
  std::vector<int> open = home_->descriptors();
  open.insert(open.end(), {dir_.fd(), tasks_.fd(), record_file_.get()});
  return open;
}

std::optional<sys::Lock> Run::try_lock(sys::Duration patience) const {
  try {
    return home_->lock_job(label_in(name_), patience);
  } catch (const sys::Error&) {
    return std::nullopt;
  }
}

void Run::reload() {
  auto stored = load<RunState>(dir_, "run");
  if (stored) state = std::move(*stored);
  state.is_ending |= !stored;
}

void Run::save() const { store(dir_, "run", state); }

void Run::remove() const {
  const sys::Lock lock = home_->lock_job(label_in(name_));
  dir_.remove("run");
  for (const sys::DirectoryEntry& entry : sys::list_directory(dir_.fd(), "."))
    ::unlinkat(dir_.fd(), entry.name.c_str(), entry.is_directory ? AT_REMOVEDIR : 0);
  if (!home_->runs().remove_if_empty(name_)) home_->runs().remove_tree(name_);
}

std::optional<StepState> Run::step(const std::string& name) const {
  return load<StepState>(dir_, step_file(name));
}

void Run::save(const StepState& step) const { store(dir_, step_file(step.name), step); }
void Run::remove(const StepState& step) const { dir_.remove(step_file(step.name)); }

bool Run::has_task(const std::function<bool(const std::string&)>& matches) const {
  return sys::any_name_in(tasks_.fd(), [&](std::string_view name) {
    return !name.starts_with('.') && (!matches || matches(std::string{name}));  // Drafts start with a dot.
  });
}

std::vector<Task> Run::tasks() const {
  std::vector<Task> found;
  for (const std::string& id : task_ids()) {
    if (auto loaded = task(id)) found.push_back(std::move(*loaded));
  }
  return found;
}

std::vector<Task> Run::started_tasks() const {
  std::vector<Task> found = tasks();
  if (auto adopted = task(kExternId)) found.push_back(std::move(*adopted));
  std::erase_if(found, [](Task& each) { return each.placed() == nullptr; });
  std::ranges::sort(found, {}, &Task::since);
  return found;
}

std::optional<Task> Run::task(const std::string& id) const {
  auto task = load<Task>(id == kExternId ? dir_ : tasks_, id);
  if (!task || !is_from_earlier_boot()) return task;
  // What once proved a process to be the task's must not come to mean another's.
  if (Placement* placement = task->placed()) {
    if (placement->is<Tracked>()) placement->row = Tracked{};
    if (placement->origin.inode) placement->origin.path = {};
  }
  return task;
}

// A pid of another pid namespace means nothing here, so the task's watcher or cgroup must tell.
bool Run::is_running(const Task& task, const process::Identity& identity) const {
  if (is_from_earlier_boot()) return false;
  if (identity.is_local()) return process::is_running(identity);
  return task.is<Reservation>() || is_watched(task.id) ||
         (!task.level.empty() && !cgroup::is_empty(cgroup::Cgroup::at(task.level)));
}

bool Run::is_live(const Task& task) const {
  return !is_from_earlier_boot() &&
         job::is_live(task, sys::now(), [&](const auto& identity) { return is_running(task, identity); });
}

std::optional<Task> Run::keeper() const {
  std::optional<Task> found;
  const auto keeps = [&](const std::string& id) {
    found = task(id);
    return found &&
           keeps_run_open(*found, sys::now(), [&](const auto& one) { return is_running(*found, one); });
  };
  // Most often it is the first, among any number that depend on it.
  const bool is_kept = (!state.first_task.empty() && keeps(state.first_task)) || has_task(keeps);
  return is_kept && !is_from_earlier_boot() ? found : std::nullopt;
}

bool Run::is_open() const {
  const bool has_lost_owner = state.owner && state.owner->is_local() && !process::is_running(*state.owner);
  return !state.is_ending && !has_lost_owner && keeper();
}

void Run::save(const Task& task) const { store(task.id == kExternId ? dir_ : tasks_, task.id, task); }

void Run::remove(const Task& task) const {
  (task.id == kExternId ? dir_ : tasks_).remove(task.id);
  dir_.remove(progress_file(task.id));
  dir_.remove(watch_lock_file(task.id));
}

std::optional<Progress> Run::progress(const std::string& task_id) const {
  return load<Progress>(dir_, progress_file(task_id));
}

std::optional<sys::WallTime> Run::time_of_progress(const std::string& task_id) const {
  struct stat status {};
  if (::fstatat(dir_.fd(), progress_file(task_id).c_str(), &status, 0) != 0) return std::nullopt;
  return sys::WallTime{std::chrono::seconds{status.st_mtime}};
}

void Run::save_progress(const std::string& task_id, const Progress& progress) const {
  store(dir_, progress_file(task_id), progress);
}

JobProgress Run::job_progress() const { return load<JobProgress>(dir_, "progress").value_or(JobProgress{}); }
void Run::save(const JobProgress& progress) const { store(dir_, "progress", progress); }

void Run::record_lines(const std::vector<Json>& lines) const {
  if (state.syslog) record::send_to_syslog(state.job, state.id, lines);
  for (const Json& line : lines) {
    if (!sys::has(kFindingKinds, line["event"])) continue;
    record::attempt([&] {
      if (const sys::Fd file = dir_.open_file(kFindings, O_WRONLY | O_APPEND))
        sys::write_all(file.get(), sys::to_text(finding_in(line)) + "\n", kFindings);
    });
  }
  if (!lines.empty()) send_to_record(*home_, {name_, state.record, lines}, record_file_);
}

std::optional<sys::FifoLock> Run::try_watch(const std::string& task_id) const {
  sys::FifoLock::create(dir_, watch_lock_file(task_id));
  return sys::FifoLock::try_lock(dir_, watch_lock_file(task_id));
}

sys::FifoLock Run::take_watch(const std::string& task_id) const {
  auto watch_lock = try_watch(task_id);
  if (!watch_lock) sys::fail("cannot take the watch of task {}: another process has it", task_id);
  return std::move(*watch_lock);
}

bool Run::is_watched(const std::string& task_id) const {
  return sys::FifoLock::is_locked(dir_, watch_lock_file(task_id));
}

bool Run::wait_until_unwatched(const std::string& task_id, sys::Instant deadline) const {
  return sys::FifoLock::wait_until_free(dir_, watch_lock_file(task_id), deadline);
}

bool Run::notify_watcher(const std::string& task_id) const {
  return sys::FifoLock::notify(dir_, watch_lock_file(task_id));
}

void Run::notify_watchers() const {
  for (const std::string& id : task_ids()) notify_watcher(id);
}

void Run::await_refresh(const std::vector<std::string>& task_ids, sys::Duration patience) const {
  for (const std::string& id : task_ids) {
    const sys::Fd request = dir_.open_file(handover_file(id), O_WRONLY | O_CREAT);
    notify_watcher(id);
  }
  const sys::Instant deadline = sys::now() + patience;
  for (const std::string& id : task_ids)
    sys::wait_until(deadline, [&] { return !dir_.has(handover_file(id)) || !is_watched(id); });
}

void Run::notify_leader() const {
  if (sys::FifoLock::notify(dir_, kLeaderLock)) return;
  for (const std::string& id : task_ids()) {
    // One that is already tearing down won't take the lock; the others try once a second anyway.
    if (const auto found = task(id); found && is_live(*found) && notify_watcher(id)) return;
  }
}

std::string container_key(std::string_view id) { return fmt::format("container {}", id); }
std::string command_key(const process::Identity& caller) {
  return fmt::format("command {} {}", caller.pid, caller.start_time);
}
std::string reaper_key(const process::Identity& watcher) { return "beneath " + command_key(watcher); }
std::string gid_key(gid_t gid) { return fmt::format("gid {}", gid); }

std::vector<std::string> index_keys(const Task& task) {
  using Keys = std::vector<std::string>;
  return task.visit(
      [](const Container& container) { return Keys{container_key(container.id)}; },
      [](const HostCommand& command) {
        return Keys{command_key(command.caller), reaper_key(command.reaper)};
      },
      [](const Hold& hold) { return hold.sandbox ? Keys{container_key(hold.sandbox->id)} : Keys{}; },
      [](const Reservation& reserved) {
        return reserved.is_container ? Keys{} : Keys{command_key(reserved.caller.value())};
      },
      [](const auto&) { return Keys{}; });
}

}  // namespace jobhook::job
