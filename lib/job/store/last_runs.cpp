#include "lib/job/store/last_runs.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "lib/record/log.h"
#include "lib/sys/names.h"
#include "lib/sys/user.h"

namespace jobhook::job {
namespace {

constexpr uint64_t kSlots = 4096;
constexpr size_t kSlotSize = 512;

class Slot {
 public:
  Slot(const StateDir& home, const std::string& records, const std::string& folder)
      : file_{home.last_runs()}, key_{sys::stable_hash(records + "/" + folder)} {}

  [[nodiscard]] std::optional<record::LastRun> read() const {
    std::string text(kSlotSize, '\0');
    if (::pread(file_.get(), text.data(), text.size(), offset()) <= 0) return std::nullopt;
    text.resize(std::min(text.find('\0'), text.size()));
    const auto entry = sys::parse_state(text);
    return entry && entry->value("key", Json{}) == key_ ? std::optional{entry->get<record::LastRun>()}
                                                        : std::nullopt;
  }

  void write(const record::LastRun& run) const {
    Json entry(run);
    entry["key"] = key_;
    std::string text = sys::to_text(entry);
    text.resize(kSlotSize);
    std::ignore = ::pwrite(file_.get(), text.data(), text.size(), offset());
  }

 private:
  [[nodiscard]] off_t offset() const { return static_cast<off_t>(key_ % kSlots * kSlotSize); }

  sys::Fd file_;
  uint64_t key_;
};

}  // namespace

void note_last_run(const StateDir& home, const record::Location& record) {
  record::attempt([&] {
    const Slot slot{home, record.records, record.folder};
    slot.write({record.file, std::max(record.file, slot.read().value_or(record::LastRun{}).highest_file)});
  });
}

void note_unrecorded(const StateDir& home, const record::Location& record) {
  record::attempt([&] {
    const Slot slot{home, record.records, record.folder};
    auto last = slot.read();
    if (last && last->file == record.file && !std::exchange(last->is_unrecorded, true)) slot.write(*last);
  });
}

void note_failed_start(const Context& context, const std::string& job) {
  record::attempt([&] {
    const auto home = StateDir::make(context.user);
    if (!home->runs_of(sys::label(job)).empty()) return;
    const auto record = record::Location::of_new_run(
        context.records, {.job = job, .run = "none", .host = sys::host_name()}, sys::wall_time());
    note_last_run(*home, record);
    note_unrecorded(*home, record);
  });
}

std::optional<record::LastRun> find_last_run(const StateDir& home, const std::string& records,
                                             const std::string& folder) {
  return Slot{home, records, folder}.read();
}

}  // namespace jobhook::job
