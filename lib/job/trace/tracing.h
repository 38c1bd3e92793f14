// A run's kernel trace. Only a request for one can be refused: whatever goes wrong with it later is told in
// the record, and the job goes on.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/job/store/context.h"
#include "lib/job/store/run.h"
#include "lib/trace/protocol.h"

namespace jobhook::job {

// Nothing if this user can trace here, or else the cause and the remedy.
std::optional<std::string> why_no_tracing(const Context& context);
// The one that its trace began with, or would.
std::string trace_backend_of(const Context& context, const Run& run);
// For the operations that need no job.
trace::Answer ask_trace_backend(const Context& context, const trace::ModuleRequest& request);

// Both refuse a trace that can't be had: before anything is made, and once the task has its place.
void check_trace_request(const Context& context, const config::TraceRequest& request);
void refuse_unless_traceable(const Context& context, const Run& run, const Task& task);

// Before a task's first instruction, and without the lock: begins the trace that it asks for, and has it
// followed if the run is traced.
void join_trace(const Context& context, Run& run, const Task& task, const config::TraceRequest& request);
void trace_extern_step(const Context& context, Run& run);
// Makes the run's session if it has none and the request is one that sets a session up.
trace::Status control_trace(const Context& context, Run& run, const trace::ModuleRequest& request);
// Has the overwrite channels saved, and does not wait for that.
void save_flight_record(const Run& run, std::string_view reason);

std::optional<record::Trace> trace_so_far(const Run& run);
// Closes the trace, or mends what a dead tracer left, and records it.
void end_trace(const Run& run);

}  // namespace jobhook::job
