// The one function that a module exports. No exception may leave it.
#include <string>
#include <vector>

#include "lib/sys/error.h"
#include "lib/trace/selection.h"
#include "lib/trace/session.h"

namespace jobhook::trace {
namespace {

Answer answer_to(const ModuleRequest& request) {
  // Never destroyed: the process that holds it only exits.
  static Session* session = nullptr;
  if (request.is_trial) {
    backend::check();
    Session{}.handle(request);
    return {};
  }
  switch (request.operation) {
    case Operation::kList:
      return {.events = select_events(request.words.empty() ? std::vector<std::string>{"*"} : request.words,
                                      backend::offered_events())};
    case Operation::kCheck:
      backend::check();
      return {.versions = backend::versions(), .events = select_for_channel(request.words)};
    case Operation::kCalibrate:
      backend::check();
      return {.calibration = backend::calibrate()};
    case Operation::kRecover:
      return {.status = {backend::recover(request.session), request.session.directory + "/" + kTraceName}};
    case Operation::kOpen:
      session = new Session{request.session};
      break;
    default:
      if (session == nullptr) sys::fail("no trace session is open");
      session->handle(request);
  }
  if (request.operation == Operation::kDrain) return {};
  return {.status = session->status(), .descriptors = session->descriptors()};
}

}  // namespace
}  // namespace jobhook::trace

const char* jobhook_trace_call(const char* request) {
  using namespace jobhook;
  static std::string text;
  trace::Answer answer;
  try {
    answer = trace::answer_to(Json::parse(request).get<trace::ModuleRequest>());
  } catch (const std::exception& error) {
    answer = trace::answer_for(error);
  }
  text = sys::to_text(Json(answer));
  return text.c_str();
}
