#include "lib/job/trace/tracer.h"

#include <sys/resource.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "lib/job/cgroups/detach.h"
#include "lib/job/trace/module.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/poll.h"
#include "lib/sys/socket.h"
#include "lib/sys/text.h"

namespace jobhook::job {

JOBHOOK_JSON(TracerNote, process, trace, is_closed)

namespace {

constexpr const char* kTracerNote = "tracer";
using trace::Operation;

class Tracer {
 public:
  Tracer(Run run, const sys::Fd& listener) : run_{std::move(run)}, listener_{listener} {}

  void serve() {
    try {
      const record::Location& place = run_.state.record;
      std::ignore = place.make_folder().make_child(record::trace_beside(place.file));
      call({.operation = Operation::kOpen, .session = session_options(run_)});
      run_.record(note_.trace);
      while (!note_.is_closed) step();
    } catch (const std::exception& error) {
      record::warn("the trace of job {} has failed: {}", sys::quote(run_.state.job), error.what());
      note_.trace.problem = error.what();
      record::attempt([&] { save_note(); });
    }
  }

 private:
  void save_note() {
    const Json now(note_);
    if (now != saved_note_) save_tracer_note(run_, note_);
    saved_note_ = now;
  }

  trace::Answer call(const trace::ModuleRequest& request) {
    trace::Answer answer = call_trace_module(run_.state.trace->backend, request);
    if (request.operation == Operation::kDrain) return answer;
    descriptors_ = answer.descriptors;
    const size_t snapshots = note_.trace.snapshots.size();
    note_.trace = trace_event(run_, answer.status);
    note_.is_closed = request.operation == Operation::kClose;
    save_note();
    if (note_.trace.snapshots.size() > snapshots) run_.record(note_.trace);
    return answer;
  }

  void answer_client() {
    const sys::Fd client = sys::accept_client(listener_);
    if (!client) return;
    trace::Answer answer;
    try {
      answer = call(sys::parse_json(sys::receive_message(client, sys::now() + 1s), "a request")
                        .get<trace::ModuleRequest>());
    } catch (const sys::Error& error) {
      answer = trace::answer_for(error);
    }
    // Whoever reports an OOM kill or a timeout does not stay for the answer.
    const bool is_heard = sys::send_message(client, sys::to_text(Json(answer)), sys::now() + 1s);
    if (!is_heard && answer.error) record::warn("job {}: {}", sys::quote(run_.state.job), *answer.error);
  }

  void step() {
    sys::PollSet set{{.fd = listener_.get(), .events = POLLIN}};
    for (const int fd : descriptors_) set.push_back({.fd = fd, .events = POLLIN});
    sys::poll_until(set, next_tick_);
    if (sys::now() >= next_tick_) {
      next_tick_ = sys::now() + 1s;
      call({.operation = run_.exists() ? Operation::kTick : Operation::kClose});
    } else {
      call({.operation = Operation::kDrain});
    }
    if (set.front().revents != 0 && !note_.is_closed) answer_client();
  }

  Run run_;
  const sys::Fd& listener_;
  TracerNote note_{.process = process::own_identity()};
  Json saved_note_;
  std::vector<int> descriptors_;
  sys::Instant next_tick_ = sys::now() + 1s;
};

// It needs one for each event, step and CPU. This takes CAP_SYS_RESOURCE.
void allow_many_descriptors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max = std::max<rlim_t>(limit.rlim_max, 1 << 20);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

std::optional<TracerNote> read_tracer_note(const Run& run) {
  return sys::state_in<TracerNote>(run.dir().read(kTracerNote));
}

void save_tracer_note(const Run& run, const TracerNote& note) {
  if (run.exists()) run.dir().write(kTracerNote, sys::to_text(Json(note)));
}

trace::SessionOptions session_options(const Run& run) {
  return {.name = run.name(),
          .directory = record::trace_beside(run.state.record.path()),
          .size_cap = run.state.trace->size_cap};
}

record::Trace trace_event(const Run& run, const trace::Status& status) {
  auto event = Json(status).get<record::Trace>();
  event.backend = run.state.trace->backend;
  return event;
}

void launch_tracer(const Run& run) {
  // Whoever makes the socket starts the tracer. Requests wait in it until that is ready.
  const sys::Fd listener = sys::listen_at(run.dir(), kTracerSocket);
  if (!listener) return;
  const sys::User& user = run.user();
  sys::spawn_background("start the tracer", [&](const sys::Ready& ready, int ready_fd) {
    detach(user, {listener.get(), ready_fd}, kTracerName);
    allow_many_descriptors();
    Tracer tracer{Run::reopen(user, run.name()), listener};
    ready();
    tracer.serve();
    // Before the exit, which closes the perf events first and takes long over it.
    ::close(listener.get());
  });
}

}  // namespace jobhook::job
