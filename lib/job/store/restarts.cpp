#include "lib/job/store/restarts.h"

#include <sys/stat.h>

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "lib/job/store/format.h"
#include "lib/oci/spec.h"
#include "lib/sys/file.h"

namespace jobhook::job {

JOBHOOK_JSON(SocketRoute, engine, path, is_cover)
JOBHOOK_JSON(RestartNote, job, step, run, needs_run, parent, launch, bundle, is_refused, has_timed_out,
             is_released, expected_by, labels, route)

namespace {

constexpr std::string_view kSeenPrefix = "container.";

void publish(const StateDir& home, const std::string& container, const RestartNote& note) {
  // Ids are random, so one start in 16 tidies up, and a host with no `gc` does not fill with notes.
  if (container.starts_with('0')) prune_restart_notes(home);
  home.restarts().write(container, sys::to_text(Json(note)));
}

}  // namespace

std::optional<RestartNote> find_restart_note(const StateDir& home, const std::string& container) {
  return oci::is_unique_id(container) ? sys::state_in<RestartNote>(home.restarts().read(container))
                                      : std::nullopt;
}

void expect_container(const Run& run, const std::string& task_id, const std::string& id, config::Keys labels,
                      const SocketRoute& route) {
  const sys::Lock lock = run.home()->lock_job(Run::label_in(run.name()));
  // One that has run here keeps its step, and stays refused if that was stopped.
  if (has_run_in(run, id) && find_restart_note(*run.home(), id)) return;
  publish(*run.home(), id,
          {.job = run.state.job,
           .run = run.name(),
           .bundle = run.dir().path(),
           .expected_by = task_id,
           .labels = std::move(labels),
           .route = route});
}

void forget_expected(const Run& run, const std::string& id) {
  const auto note = find_restart_note(*run.home(), id);
  if (note && note->expected_by && note->run == run.name()) run.home()->restarts().remove(id);
}

bool has_run_in(const Run& run, const std::string& id) {
  return run.dir().has(std::string{kSeenPrefix} + id);
}

std::vector<std::string> containers_of(const Run& run) {
  std::vector<std::string> ids;
  for (const std::string& name : run.dir().names()) {
    if (name.starts_with(kSeenPrefix)) ids.push_back(name.substr(kSeenPrefix.size()));
  }
  return ids;
}

void note_for_restart(const Run& run, const Task& task, const Container& container, bool is_inherited) {
  if (!oci::is_unique_id(container.id)) return;
  const auto earlier = find_restart_note(*run.home(), container.id);
  const RestartNote note{.job = run.state.job,
                         .step = task.step,
                         .run = run.name(),
                         .needs_run = run.state.owner || task.is_dependent || task.parent,
                         .parent = task.parent,
                         .launch = container.launch,
                         .bundle = container.bundle,
                         .labels = earlier ? earlier->labels : config::Keys{},
                         .route = earlier && earlier->run == run.name() ? earlier->route : std::nullopt};
  run.dir().write(std::string{kSeenPrefix} + container.id, sys::to_text(Json(note)));
  if (is_inherited || container.launch || earlier) publish(*run.home(), container.id, note);
}

void refuse_restarts(const Run& run, const std::optional<std::string>& step, record::StopReason reason) {
  for (const std::string& id : containers_of(run)) {
    auto note = sys::state_in<RestartNote>(run.dir().read(std::string{kSeenPrefix} + id));
    if (!note || (step && note->step != *step)) continue;
    // Another run may have it by now.
    if (const auto latest = find_restart_note(*run.home(), id); latest && latest->run != run.name()) continue;
    note->is_refused = true;
    note->has_timed_out = reason == record::StopReason::kTimeout;
    publish(*run.home(), id, *note);
  }
}

void release_container(const StateDir& home, const std::string& run, const std::string& id) {
  auto note = find_restart_note(home, id);
  if (!note || note->run != run) return;
  note->is_released = true;
  publish(home, id, *note);
}

void prune_restart_notes(const StateDir& home) {
  // Docker has no bundle for a container between two of its starts.
  constexpr time_t kLongestRestartDelay = 120;
  const sys::Dir& notes = home.restarts();
  for (const std::string& name : notes.names()) {
    struct stat status {};
    if (::fstatat(notes.fd(), name.c_str(), &status, 0) != 0 ||
        ::time(nullptr) - status.st_mtime < kLongestRestartDelay)
      continue;
    const auto note = sys::state_in<RestartNote>(notes.read(name));
    if (!note || (!sys::exists(note->bundle) && errno == ENOENT)) notes.remove(name);
  }
}

}  // namespace jobhook::job
