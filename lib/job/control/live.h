#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/store/context.h"
#include "lib/record/writer.h"

// What readers of records need to know of the jobs that are running on this host.
namespace jobhook::job {

struct LiveRun {
  std::string job;
  std::string run;
  record::Location record;
  std::vector<Json> latest_usage;  // Usage events that are newer than the record's.
  bool is_foreign = false;         // Another release has started it.
};

// Finishes what dead processes left undone, and waits for any teardown in progress. Returns the runs that
// go on: of one job or, with none named, of all.
std::vector<LiveRun> running_runs(const Context& context, const std::optional<std::string>& job);

// Brings a reader's copies of the user's runs up to date.
void copy_records_for(const sys::User& user, uid_t reader);

// Of the job whose records are in this folder, if this host remembers it.
std::optional<record::LastRun> last_run(const Context& context, const std::string& folder);

// Writes any events that are still on their way to a record.
void flush_records(const Context& context);

// Removes cgroups that no run accounts for, and notes on containers that are gone. Returns how many cgroups.
size_t collect_orphans(const Context& context);

}  // namespace jobhook::job
