// The directories that LTTng writes into.
#pragma once

#include <string>

namespace jobhook::trace::lttng {

// Readers fail on a directory that has no trace beneath it, and look no deeper than a trace at its top. This
// puts a trace of no events there if LTTng has written none, and takes it away once LTTng has.
void keep_readable(const std::string& directory);

}  // namespace jobhook::trace::lttng
