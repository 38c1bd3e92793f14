#include "lib/job/fit/history.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "lib/record/event.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr const char* kEarlier = "history";
constexpr const char* kLearnt = "learnt";

record::Peaks peaks_in(const Run& run, const char* name) {
  record::Peaks peaks;
  record::attempt([&] { record::parse_peaks(run.dir().read(name).value_or(""), peaks); });
  return peaks;
}

// Returns whether the run had a history. Any other still shows what its programs can come to.
bool add_from_record(std::string_view text, record::Peaks& peaks) {
  const auto event_in = [](std::string_view line, const char* name) {
    return sys::contains(line, fmt::format(R"("event":"{}")", name)) ? sys::parse_state(line) : std::nullopt;
  };
  const std::vector<std::string_view> lines = sys::split(text, "\n");
  for (const std::string_view line : lines) {
    if (const auto event = event_in(line, record::History::kName)) {
      record::parse_peaks(event->get<record::History>().peaks, peaks);
      return true;
    }
  }
  for (const std::string_view line : lines) {
    const auto event = event_in(line, record::Processes::kName);
    for (const record::Process& process :
         event ? event->get<record::Processes>().processes : std::vector<record::Process>{})
      record::raise_peak(peaks, record::key_of_program(process.name), process.peak);
  }
  return false;
}

record::Peaks recorded_history(const record::Location& own) {
  constexpr size_t kMostRuns = 10;
  const sys::Dir folder = own.make_folder();
  std::vector<std::string> names = folder.names();
  std::erase_if(names,
                [&](const std::string& name) { return !name.ends_with(".jsonl") || name == own.file; });
  std::ranges::sort(names, std::greater{});
  names.resize(std::min(names.size(), kMostRuns));
  record::Peaks peaks;
  bool is_found = false;
  for (const std::string& name : names) {
    if (!is_found)
      record::attempt([&] { is_found = add_from_record(folder.read(name).value_or(""), peaks); });
  }
  return peaks;
}

}  // namespace

void provide_history(const Run& run, const std::optional<record::Peaks>& given) {
  if (given) return run.dir().write(kEarlier, record::to_text(record::updated({}, *given)));
  record::attempt([&] {
    sys::run_without_hanging(5s, [&] {
      const std::string text = record::to_text(recorded_history(run.state.record));
      Run::reopen(run.user(), run.name()).dir().write(kEarlier, text);
    });
  });
}

void record_history(const Run& run) {
  run.record(
      record::History{record::to_text(record::updated(peaks_in(run, kEarlier), peaks_in(run, kLearnt)))});
}

void History::catch_up() {
  if (!earlier_) earlier_ = peaks_in(run_, kEarlier);
  // A restored run has a new file.
  if (!learnt_file_ || restorations_ != run_.state.restorations) {
    learnt_file_ = run_.dir().open_file(kLearnt, O_RDONLY);
    restorations_ = run_.state.restorations;
    read_to_ = 0;
  }
  if (!learnt_file_ || ::lseek(learnt_file_.get(), read_to_, SEEK_SET) < 0) return;
  std::string text = sys::read_all(learnt_file_.get(), kLearnt);
  text.resize(text.rfind(' ') + 1);
  read_to_ += std::ssize(text);
  record::attempt([&] { record::parse_peaks(text, learnt_); });
}

uint64_t History::peak_of(record::CommandKey key) {
  catch_up();
  const auto in = [&](const record::Peaks& peaks) { return peaks.contains(key) ? peaks.at(key) : 0; };
  return std::max(in(earlier_.value()), in(learnt_));
}

void History::learn(record::CommandKey key, uint64_t peak) {
  catch_up();
  const auto known = learnt_.find(key);
  if (known == learnt_.end() ? learnt_.size() >= 2 * record::kMostCommands
                             : peak < known->second + known->second / 64)
    return;
  if (const sys::Fd file = run_.dir().open_file(kLearnt, O_WRONLY | O_CREAT | O_APPEND))
    sys::write_all(file.get(), record::to_text({{key, peak}}), kLearnt);
}

}  // namespace jobhook::job
