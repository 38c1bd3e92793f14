#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/store/run.h"

// Root can run a job for a plain user, who can read none of root's files. That user gets a copy of its
// record, and a note in their own live state for as long as it runs.
namespace jobhook::job {

struct RootsRun {
  std::string job;
  std::string run;
  bool is_held = false;
  bool by_sudo = false;  // So the user may ask sudo for more.
  std::vector<Json> latest_usage;
};

// Adds a reader to the run. The caller has the job's lock.
void add_reader(Run& run, const Reader& reader);

enum class Stage { kBegun, kRunning, kEnded };
void copy_record(const Run& run, const Reader& reader, Stage stage,
                 const std::vector<Json>& latest_usage = {});

void remove_note(const Reader& reader, const std::string& run);

// For the user: those of one job or, with none named, all.
std::vector<RootsRun> roots_runs(const sys::User& user, const std::optional<std::string>& job);
void forget(const sys::User& user, const RootsRun& run);

}  // namespace jobhook::job
