#pragma once

#include <optional>

#include "lib/report/run.h"
#include "lib/report/words.h"

// Sentences about what happened in a run. They hold users' text as it is.
namespace jobhook::report {

// What makes `check` fail: timeouts, OOM kills and leftovers.
Sentences findings(const RunRecord& run);

// Every task's leftovers, even a cancelled one's.
Sentences leftovers(const RunRecord& run);
// The tasks that were stopped, except by a timeout or a signal. `jobhook run` speaks for its own command.
Sentences stops_beneath(const RunRecord& run);
std::string_view stop_text(record::StopReason reason);

// The work that the job started and could not hold.
Sentences escapes(const RunRecord& run);

// Why the record may have missed a finding.
Sentences doubts(const RunRecord& run);

// Why the run ended as it did, the chief cause first, and then whatever else went wrong.
Sentences explanation(const RunRecord& run);

// The tasks that exited, unasked, with a code other than 0.
Sentences failures(const RunRecord& run);

// The work that was cut short by a cancellation.
Sentences cancellations(const RunRecord& run);

// "Its CPU efficiency was 35%, of the 4 CPUs that it had.", if it had a number of them.
std::optional<std::string> efficiency_text(const RunRecord& run);

}  // namespace jobhook::report
