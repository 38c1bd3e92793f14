#include "lib/job/store/copies.h"

#include <sys/stat.h>

#include <algorithm>

#include "lib/job/model/belonging.h"
#include "lib/job/store/context.h"
#include "lib/job/store/last_runs.h"
#include "lib/job/store/ledger.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {

JOBHOOK_JSON(RootsRun, job, run, is_held, by_sudo, latest_usage)

namespace {

// A record only grows, and the copy that is made at the end must not be replaced by one from just before.
void write_if_longer(const record::Location& copy, const std::string& text) {
  const sys::Dir folder = copy.make_folder();
  struct stat earlier {};
  if (::fstatat(folder.fd(), copy.file.c_str(), &earlier, 0) != 0 || earlier.st_size < std::ssize(text))
    folder.write(copy.file, text);
}

}  // namespace

void add_reader(Run& run, const Reader& reader) {
  if (sys::has(run.state.readers, reader)) return;
  run.state.readers.push_back(reader);
  run.save();
}

void copy_record(const Run& run, const Reader& reader, Stage stage, const std::vector<Json>& latest_usage) {
  // By the note, the user's `end` and `wait` know that the engines are still cleaning up.
  const bool keeps_note =
      stage == Stage::kEnded && reader.by_sudo && Ledger::is_open_for(*run.home(), run.name());
  sys::run_in_child("copy the record for " + reader.account.name, 10s, [&] {
    const std::string text = sys::read_file(run.state.record.path(), SIZE_MAX).value_or("");
    sys::become(reader.account);
    const Context context = Context::load("", reader.records);
    record::Location copy = run.state.record;
    copy.records = context.records;
    copy.uid = reader.account.uid;
    const auto home = StateDir::make(context.user);
    const sys::Lock lock = home->lock_job(copy.folder, 5s);
    const sys::Dir& notes = home->roots_runs();
    if (stage == Stage::kBegun && !notes.has(run.name())) note_last_run(*home, copy);
    if (stage == Stage::kBegun || notes.has(run.name())) {
      const RootsRun note{run.state.job, run.state.id, run.state.founder == Founder::kHold, reader.by_sudo,
                          latest_usage};
      notes.write(run.name(), sys::to_text(Json(note)));
    }
    const bool is_written = !text.empty() && record::attempt([&] { write_if_longer(copy, text); });
    if (stage == Stage::kEnded && !keeps_note) notes.remove(run.name());
    if (is_written) return;
    if (stage == Stage::kEnded) note_unrecorded(*home, copy);
    sys::fail("cannot write {}", copy.path());
  });
}

void remove_note(const Reader& reader, const std::string& run) {
  sys::run_in_child("tell " + reader.account.name + " that the job is over", 10s, [&] {
    sys::become(reader.account);
    if (const auto home = StateDir::find(sys::current_user())) home->roots_runs().remove(run);
  });
}

std::vector<RootsRun> roots_runs(const sys::User& user, const std::optional<std::string>& job) {
  std::vector<RootsRun> runs;
  const auto home = user.is_root() ? nullptr : StateDir::find(user);
  for (const std::string& name : home ? home->roots_runs().names() : std::vector<std::string>{}) {
    auto run = name.starts_with('.') ? std::nullopt : sys::state_in<RootsRun>(home->roots_runs().read(name));
    if (run && run->job == job.value_or(run->job)) runs.push_back(std::move(*run));
  }
  return runs;
}

void forget(const sys::User& user, const RootsRun& run) {
  if (const auto home = StateDir::find(user))
    home->roots_runs().remove(run_name({.job = run.job, .id = run.run}));
}

}  // namespace jobhook::job
