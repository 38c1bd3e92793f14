#include "lib/job/trace/tracing.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/job/engines/programs.h"
#include "lib/job/trace/module.h"
#include "lib/job/trace/salvage.h"
#include "lib/job/trace/scope.h"
#include "lib/job/trace/tracer.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/socket.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// As long as a tracer that hangs can delay a start or the job's end.
constexpr sys::Duration kTracerPatience = 10s;
constexpr sys::Duration kTraceCommandPatience = 120s;
constexpr const char* kTraceGap = "trace-gap";

void note_trace_gap(const Run& run, const std::string& why) {
  record::warn("the trace of job {} has a gap: {}", sys::quote(run.state.job), why);
  if (!run.dir().has(kTraceGap)) record::attempt([&] { run.dir().write(kTraceGap, why); });
}

trace::Status ask_tracer(const Run& run, const trace::ModuleRequest& request, sys::Duration patience) {
  const sys::Instant deadline = sys::now() + patience;
  // Whoever was to launch it may have been killed first.
  if (!sys::wait_until(sys::now() + kTracerPatience / 2,
                       [&] { return run.dir().has(kTracerSocket) || !run.exists(); }))
    launch_tracer(run);
  const sys::Fd tracer = sys::connect_to(run.dir(), kTracerSocket);
  const bool is_sent = tracer && sys::send_message(tracer, sys::to_text(Json(request)), deadline);
  const std::string answer = is_sent ? sys::receive_message(tracer, deadline) : "";
  if (!answer.empty()) return parse_trace_answer(answer).status;
  if (sys::now() >= deadline) sys::fail("the tracer has not answered in {:.0f} s", sys::seconds(patience));
  const auto note = read_tracer_note(run);
  sys::fail("the trace has ended: {}", note ? note->trace.problem.value_or(kTracerDied) : kTracerDied);
}

std::vector<trace::Scope> scopes_of(const Run& run, const std::vector<Task>& tasks) {
  std::vector<trace::Scope> scopes;
  for (const Task& task : tasks) {
    if (task.is<Hold>()) continue;
    if (const auto why = why_untraceable(run.state.trace->backend, run, task)) {
      note_trace_gap(run, fmt::format("a task of step {} is left out: {}", sys::quote(task.step), *why));
    } else if (trace::Scope scope = prepare_scope(run, task); !scope.step.empty()) {
      scopes.push_back(std::move(scope));
    }
  }
  return scopes;
}

// The tracer is the child of some task's watcher, and a runtime in the foreground may wait for all that its
// hooks leave running. So the best is one that nothing waits for, and then the one most likely to end last.
std::string choose_tracers_parent(const Run& run) {
  const auto is_awaited = [](const Task& task) {
    const auto init =
        task.is<Container>() ? process::read_stat(std::get<Container>(task.role).init.pid) : std::nullopt;
    const auto parent = init ? process::read_stat(init->parent) : std::nullopt;
    return parent && traits_of(*parent).waits_for_hooks;
  };
  std::vector<Task> tasks = run.tasks();
  std::erase_if(tasks, [&](const Task& task) { return task.is<Reservation>() || !run.is_live(task); });
  const auto best = std::ranges::min_element(tasks, {}, [&](const Task& task) {
    return std::pair{is_awaited(task), task.since};
  });
  return best == tasks.end() ? "" : best->id;
}

// Returns the tasks that were there before the trace. Any later one sees for itself that there is a trace.
std::vector<Task> begin_trace(const Context& context, Run& run) {
  std::vector<Task> earlier;
  {
    const sys::Lock lock = run.lock();
    if (run.state.trace) return {};
    if (run.state.is_ending)
      sys::refuse("job {} is ending, so it is too late to trace it", sys::quote(run.state.job));
    run.state.trace = {context.settings.trace_backend_name(), context.settings.trace_size_cap(),
                       choose_tracers_parent(run)};
    run.save();
    earlier = run.started_tasks();
  }
  if (!run.notify_watcher(run.state.trace->parent)) launch_tracer(run);
  sys::FifoLock::notify(run.dir(), kLeaderLock);  // It looks out for the tracer's death.
  return earlier;
}

void refuse_unless_it_begins_trace(const Context& context, const Run& run, trace::ModuleRequest request) {
  using trace::Operation;
  const bool names_events = request.operation == Operation::kEnable && !request.words.empty();
  if (!names_events && request.operation != Operation::kMakeChannel &&
      request.operation != Operation::kAddContexts)
    sys::refuse("job {} is not traced; choose events with `jobhook trace enable`", sys::quote(run.state.job));
  request.is_trial = true;
  ask_trace_backend(context, request);
  std::optional<std::string> obstacle;
  for (const Task& task : run.started_tasks()) {
    obstacle = why_untraceable(trace_backend_of(context, run), run, task);
    if (!obstacle) return;
  }
  if (obstacle) sys::refuse("job {} can't be traced: {}", sys::quote(run.state.job), *obstacle);
}

record::Trace with_gap(const Run& run, record::Trace trace) {
  if (!trace.problem) trace.problem = run.dir().read(kTraceGap);
  return trace;
}

}  // namespace

std::string trace_backend_of(const Context& context, const Run& run) {
  return run.state.trace ? run.state.trace->backend : context.settings.trace_backend_name();
}

trace::Answer ask_trace_backend(const Context& context, const trace::ModuleRequest& request) {
  if (!context.user.is_root()) sys::refuse("the kernel lets only root trace; run the job, and this, as root");
  return call_trace_module(context.settings.trace_backend_name(), request);
}

std::optional<std::string> why_no_tracing(const Context& context) {
  try {
    ask_trace_backend(context, {.operation = trace::Operation::kCheck});
    return std::nullopt;
  } catch (const sys::Error& error) {
    return error.what();
  }
}

void check_trace_request(const Context& context, const config::TraceRequest& request) {
  for (const auto* words : {&request.events, &request.flight}) {
    if (!words->empty()) ask_trace_backend(context, {.operation = trace::Operation::kCheck, .words = *words});
  }
}

void refuse_unless_traceable(const Context& context, const Run& run, const Task& task) {
  if (const auto why = why_untraceable(trace_backend_of(context, run), run, task))
    sys::refuse("this task can't be traced: {}", *why);
}

void join_trace(const Context& context, Run& run, const Task& task, const config::TraceRequest& request) {
  if (!run.state.trace && request.empty()) return;
  try {
    std::vector<Task> tasks = run.state.trace ? std::vector<Task>{} : begin_trace(context, run);
    if (tasks.empty()) tasks.push_back(task);
    // In one request, so that a tracer that is late still carries all of it out.
    ask_tracer(run,
               {.operation = trace::Operation::kJoin,
                .scopes = scopes_of(run, tasks),
                .words = request.events,
                .flight_words = request.flight},
               kTracerPatience);
  } catch (const sys::Error& error) {
    note_trace_gap(
        run, fmt::format("a task of step {} started untraced: {}", sys::quote(task.step), error.what()));
  }
}

void trace_extern_step(const Context& context, Run& run) {
  if (const auto adopted = run.state.trace ? run.task(kExternId) : std::nullopt)
    join_trace(context, run, *adopted, {});
}

trace::Status control_trace(const Context& context, Run& run, const trace::ModuleRequest& request) {
  if (!run.state.trace) {
    refuse_unless_it_begins_trace(context, run, request);
    const std::vector<Task> earlier = begin_trace(context, run);
    ask_tracer(run, {.operation = trace::Operation::kJoin, .scopes = scopes_of(run, earlier)},
               kTraceCommandPatience);
  }
  trace::Status status = ask_tracer(run, request, kTraceCommandPatience);
  if (!status.problem) status.problem = run.dir().read(kTraceGap);
  return status;
}

void save_flight_record(const Run& run, std::string_view reason) {
  record::attempt([&] {
    const trace::ModuleRequest request{.operation = trace::Operation::kSnapshot,
                                       .reason = std::string{reason}};
    if (const sys::Fd tracer = sys::connect_to(run.dir(), kTracerSocket))
      sys::send_message(tracer, sys::to_text(Json(request)), sys::now());
  });
}

std::optional<record::Trace> trace_so_far(const Run& run) {
  const auto note = run.state.trace ? read_tracer_note(run) : std::nullopt;
  if (!note) return std::nullopt;
  const bool has_died = !note->is_closed && !process::is_running(note->process);
  return with_gap(run, has_died ? without_tracer(note->trace) : note->trace);
}

void end_trace(const Run& run) {
  if (!run.state.trace) return;
  try {
    if (run.dir().has(kTracerSocket))
      ask_tracer(run, {.operation = trace::Operation::kClose}, kTracerPatience);
  } catch (const sys::Error& error) {
    record::warn("job {}: {}", sys::quote(run.state.job), error.what());
  }
  const TracerNote note = read_tracer_note(run).value_or(TracerNote{});
  run.record(with_gap(run, note.is_closed ? note.trace : salvage_trace(run, note)));
}

}  // namespace jobhook::job
