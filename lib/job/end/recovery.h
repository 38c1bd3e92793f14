#pragma once

#include "lib/job/state/run.h"

// Does the work of processes that were killed, and waits for that of those that were not.
namespace jobhook::job {

// If the task's init is dead, returns once its teardown is over, whoever does it.
void finish_dead_task(Run& run, const std::string& task_id, sys::Instant deadline);

// The same for all of a run's tasks. It also replaces dead watchers, and drops lapsed reservations.
void recover(Run& run, sys::Instant deadline);

// The same for a job's latest run, without waiting for what others are doing.
void recover_job(const sys::User& user, const std::string& job);

// For poststop. With no bundle, for the wrapper's `delete`.
void finish_container(const sys::User& user, const std::string& id, const std::optional<std::string>& bundle);

}  // namespace jobhook::job
