#pragma once

#include <optional>
#include <string>

#include "lib/job/store/context.h"
#include "lib/job/store/state_dir.h"
#include "lib/record/writer.h"

// Which run of each job began last on this host. Records can't tell: their names go by a clock that may be
// set back, and a run may leave none. It is a table of a fixed size, in which jobs can take each other's
// place.
namespace jobhook::job {

// Each does its best, since no job depends on it.
void note_last_run(const StateDir& home, const record::Location& record);
void note_unrecorded(const StateDir& home, const record::Location& record);
// A run that is refused before it begins is the last one too, unless the job is running.
void note_failed_start(const Context& context, const std::string& job);

// `folder` is the job's label.
std::optional<record::LastRun> find_last_run(const StateDir& home, const std::string& records,
                                             const std::string& folder);

}  // namespace jobhook::job
