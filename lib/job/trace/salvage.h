// What becomes of a trace whose tracer has died.
#pragma once

#include "lib/job/trace/tracer.h"

namespace jobhook::job {

inline constexpr const char* kTracerDied = "the tracer was killed";

// The trace as its dead tracer last knew it, with that death as its problem unless it had one.
record::Trace without_tracer(record::Trace trace);

// Kills the tracer if it only hangs, ends what it has left running, and makes the trace readable.
record::Trace salvage_trace(const Run& run, const TracerNote& note);

// Has a process of its own do that, and returns true, if the tracer has died. LTTng's sessions outlive it,
// with nobody to keep them to the size cap or to the job's namespaces.
bool salvage_if_tracer_died(const Run& run);

}  // namespace jobhook::job
