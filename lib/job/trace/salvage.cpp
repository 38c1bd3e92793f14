#include "lib/job/trace/salvage.h"

#include <csignal>
#include <optional>

#include "lib/job/cgroups/detach.h"
#include "lib/job/trace/module.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"

namespace jobhook::job {

record::Trace without_tracer(record::Trace trace) {
  trace.events_lost.reset();  // Nobody counted what came afterwards.
  if (!trace.problem) trace.problem = kTracerDied;
  return trace;
}

record::Trace salvage_trace(const Run& run, const TracerNote& note) {
  if (const auto tracer = process::Pidfd::open(note.process); tracer && tracer->signal(SIGKILL))
    std::ignore = tracer->wait_for_exit(sys::now() + 1s);
  record::Trace trace = trace_event(run, {});
  record::attempt([&] {
    const trace::ModuleRequest request{.operation = trace::Operation::kRecover,
                                       .session = session_options(run)};
    trace = trace_event(run, call_trace_module(run.state.trace->backend, request).status);
  });
  trace.snapshots = note.trace.snapshots;
  trace.problem = note.trace.problem;
  return without_tracer(trace);
}

bool salvage_if_tracer_died(const Run& run) {
  const auto last = run.state.trace ? read_tracer_note(run) : std::nullopt;
  if (!last || last->is_closed || process::is_running(last->process)) return false;
  const sys::User& user = run.user();
  sys::spawn_background("salvage the trace", [&](const sys::Ready& ready, int ready_fd) {
    detach(user, {ready_fd}, kTracerName);
    const Run own = Run::reopen(user, run.name());
    // It stands in for the tracer, so the job's end can take over from it in the same way.
    TracerNote note{.process = process::own_identity(), .trace = without_tracer(last->trace)};
    save_tracer_note(own, note);
    ready();
    note.trace = salvage_trace(own, *last);
    note.is_closed = true;
    save_tracer_note(own, note);
  });
  return true;
}

}  // namespace jobhook::job
