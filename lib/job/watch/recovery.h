#pragma once

#include <optional>
#include <string>

#include "lib/job/store/run.h"

// Does the work of processes that were killed, and waits for that of those that were not.
namespace jobhook::job {

// Replaces dead watchers, drops lapsed reservations, and returns once the teardown of each dead task is over.
void recover(Run& run, sys::Instant deadline);
// The same for each run of a job, without waiting for what others are doing.
void recover_job(const sys::User& user, const std::string& job);

// A watcher or another helper that has been stopped does none of its work, and may have a lock that others
// need.
void resume_stopped_helpers();

// Returns whether the run ended before the deadline.
bool wait_for_end(Run& run, sys::Instant deadline);

// Replaces the servers that died before they had had the engines clean up. Not for a confined process.
void recover_ledgers(const StateDir& home, const std::optional<std::string>& run = {});
// The same for a run that is over, and waits for the engines.
void wait_for_engines(const StateDir& home, const std::string& run, sys::Duration grace);
inline void wait_for_engines(const Run& run) { wait_for_engines(*run.home(), run.name(), run.state.grace); }

// For poststop. With no bundle, for the wrapper's `delete`.
void finish_container(const sys::User& user, const std::string& id, const std::optional<std::string>& bundle);

}  // namespace jobhook::job
