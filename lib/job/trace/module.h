#pragma once

#include "lib/trace/protocol.h"

namespace jobhook::job {

// Loads the back end's module, if it has not been, and calls it in this process. Its error is thrown here.
trace::Answer call_trace_module(const std::string& backend, const trace::ModuleRequest& request);

// Throws the error in an answer's text, if it has one.
trace::Answer parse_trace_answer(std::string_view text);

}  // namespace jobhook::job
