// The directories that LTTng writes into.
#pragma once

#include <cstdint>
#include <string>

namespace jobhook::trace::lttng {

// Of all the files beneath it.
uint64_t bytes_in(const std::string& directory);

// Readers fail on a directory that has no trace beneath it, and look no deeper than a trace at its top. This
// puts a trace of no events there if LTTng has written none, and takes it away once LTTng has.
void keep_readable(const std::string& directory);

}  // namespace jobhook::trace::lttng
