#pragma once

#include <string>
#include <vector>

#include "lib/job/store/state_dir.h"
#include "lib/record/writer.h"
#include "lib/sys/json.h"

namespace jobhook::job {

// Events on their way to a record. Its folder may hang, as a dead network mount does, so they wait in the
// live state while a process that has no lock of any job writes them, in order.
struct Delivery {
  std::string run;
  record::Location location;
  std::vector<Json> lines;
};

// Marks, in a run's directory, that its record lacks an event.
inline constexpr const char* kIncomplete = "incomplete";

// Returns once the lines are written, unless the folder hangs. A failure is only logged and remembered.
// `file` keeps a local record open for the next time.
void send_to_record(const StateDir& home, const Delivery& delivery, sys::Fd& file);
// For readers of records.
void flush_outboxes(const StateDir& home);

}  // namespace jobhook::job
