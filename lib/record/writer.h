#pragma once

#include <string>
#include <vector>

#include "lib/record/event.h"
#include "lib/sys/clock.h"
#include "lib/sys/dir.h"

namespace jobhook::record {

inline std::string user_folder(uid_t uid) { return "uid_" + std::to_string(uid); }
// The directory, beside a record, for its run's kernel trace and snapshots.
inline std::string trace_beside(const std::string& record) {
  return record.substr(0, record.rfind('.')) + ".trace";
}

// Where one run on one host is recorded: RECORDS/uid_UID/FOLDER/FILE.
struct Location {
  std::string records;
  uid_t uid = 0;
  std::string folder;  // The job's label.
  std::string file;    // START-RUN@HOST.jsonl, so that a folder's names sort by time.

  static Location of_new_run(const std::string& records, const JobStart& start, sys::WallTime time);
  [[nodiscard]] std::string path() const;
  // Step by step from the top, so that no link is followed and each level is known to be this user's.
  [[nodiscard]] sys::Dir make_folder() const;
};
JOBHOOK_JSON(Location, records, uid, folder, file)

// The run of a job that began last on a host.
struct LastRun {
  std::string file;  // Its record's name.
  // Of all so far, the one that sorts last. It is another if the clock was set back.
  std::string highest_file;
  bool is_unrecorded = false;
};
JOBHOOK_JSON(LastRun, file, highest_file, is_unrecorded)

template <typename Event>
Json to_line(const Event& event, sys::WallTime time = sys::wall_time()) {
  Json line(event);
  line["event"] = Event::kName;
  line["time"] = sys::format_time(time);
  return line;
}

// Appends in one write, so that lines of several writers never mix. Makes the file if it is missing.
// A caller that appends again can keep `file`, which is empty at first.
void append(const Location& location, const std::vector<Json>& lines, sys::Fd& file);
inline void append(const Location& location, const std::vector<Json>& lines) {
  sys::Fd file;
  append(location, lines, file);
}
// For lines whose writer was killed: whether the record ends with them already.
bool ends_with(const Location& location, const std::vector<Json>& lines);

}  // namespace jobhook::record
