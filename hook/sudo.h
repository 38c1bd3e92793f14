#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hook/command.h"
#include "lib/job/store/copies.h"

// How a plain user's commands reach the jobs that root runs for them.
namespace jobhook::hook {

// Has root's jobhook do all that this one was asked to. Returns its exit status.
int repeat_under_sudo(const Options& options, const std::string& run = "", bool relays_signals = false);

// Brings the user's copies of those that are running up to date, for one job or all. Returns what `ps` says
// of each, and null for any that root could not be asked about.
std::vector<Json> ask_about_roots_runs(const job::Context& context, const std::optional<std::string>& job);

// Whether `jobhook run` would join a job that was started with --sudo.
bool joins_roots_run(const job::Context& context, const std::optional<std::string>& job,
                     bool names_step_or_run);

}  // namespace jobhook::hook
