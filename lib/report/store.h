#pragma once

#include <functional>
#include "lib/record/writer.h"
#include "lib/report/run.h"
#include "lib/sys/dir.h"

namespace jobhook::report {

// A running job's record grows every few minutes, so a host that is silent for this long has died.
inline constexpr std::chrono::minutes kLongestSilence{15};

// The runs that go on on this host.
struct Live {
  std::string host;
  sys::WallTime as_of;                             // A run that started later is taken to be running too.
  std::map<std::string, std::vector<Json>> usage;  // By run id: events that are newer than the record's.
  std::function<std::optional<record::LastRun>(const std::string& folder)> last_run;
};

// What a record's name tells.
struct Entry {
  std::string folder;
  std::string file;
  sys::WallTime started_at;
  std::string run;
  std::string host;      // Its label.
  bool is_last = false;  // Of this host's, whatever the times say.
};

struct Doubt {
  std::string why;
  bool is_missing = false;  // Otherwise every record is there, but their order is not known.
};

// One user's records.
class Store {
 public:
  Store(const std::string& records, uid_t uid, Live live);

  // Only charts need them.
  void keep_samples() { keeps_samples_ = true; }

  // One for each job name, in no order.
  [[nodiscard]] std::vector<std::string> folders() const;
  // In no order.
  [[nodiscard]] std::vector<Entry> entries(const std::string& folder) const;
  // The newest `count` of each host.
  [[nodiscard]] std::vector<Entry> newest_entries(const std::string& folder, size_t count = 1) const;
  // Marks the run that this host knows to have begun last, and adds it if it is not among them.
  void mark_last(const std::string& folder, std::vector<Entry>& entries) const;
  // Why the record that seems to be the latest may not be that of the last run, if so.
  [[nodiscard]] std::optional<Doubt> doubt_about_latest(const std::string& folder) const;
  // When a folder last gained or lost a record, and when a record last grew. The epoch if it is gone.
  [[nodiscard]] sys::WallTime changed_at(const std::string& folder) const;
  [[nodiscard]] sys::WallTime changed_at(const Entry& entry) const;
  [[nodiscard]] bool is_live(const Entry& entry) const { return live_.usage.contains(entry.run); }
  [[nodiscard]] bool is_local(const RunRecord& run) const { return run.host == live_.host; }

  // Nothing if it has been removed.
  [[nodiscard]] std::optional<RunRecord> read(const Entry& entry) const;
  // Reads only the first line.
  [[nodiscard]] std::optional<record::Launcher> launcher(const Entry& entry) const;

  // Removes its trace too, and returns the bytes freed. A folder goes with its last record.
  [[nodiscard]] uint64_t remove(const Entry& entry) const;

 private:
  [[nodiscard]] std::optional<sys::Dir> folder(const std::string& name) const;
  [[nodiscard]] std::optional<record::LastRun> last_run(const std::string& folder,
                                                        const std::vector<Entry>& entries) const;
  [[nodiscard]] sys::Fd open(const Entry& entry) const;
  [[nodiscard]] std::string path(const Entry& entry) const;

  std::optional<sys::Dir> directory_;
  uid_t uid_;
  Live live_;
  bool keeps_samples_ = false;
};

}  // namespace jobhook::report
