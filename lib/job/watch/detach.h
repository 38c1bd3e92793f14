#pragma once

#include "lib/job/state/run.h"
#include "lib/process/spared.h"

// How a watcher comes to be a process of its own.
namespace jobhook::job {

// Starts the process that watches a task, or a hold, and returns once it is ready. It takes over the post.
// `has_gap`: it replaces one that died.
void spawn_watcher(const Run& run, const std::string& task_id, const sys::Post& post, bool has_gap);

// Makes a forked process a watcher: it leaves its caller's streams, session and service, and is confined.
// Every descriptor but `keep` is closed, so nothing that was opened before may be used again.
void become_watcher(const sys::User& user, const std::vector<int>& keep,
                    std::string_view name = process::kWatcherName);

}  // namespace jobhook::job
