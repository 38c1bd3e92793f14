#include "lib/report/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "lib/report/commands.h"
#include "lib/report/document.h"
#include "lib/report/processes.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

constexpr std::string_view kHowToSave = "save one with `jobhook report JOB --json`";

Cost cost_in(const Json& level) {
  const Json& peak = level.at("memory").at("peak_without_cache");
  if (!peak.is_null() && !peak.is_number_unsigned()) sys::fail("a peak is no number of bytes");
  return {peak.get<std::optional<uint64_t>>(), level.at("cpu").get<record::CpuUsage>().seconds()};
}

// A report of release 0.1.0 has none.
void take_processes(const Json& owner, std::vector<record::Process>& all) {
  for (const Json& process : owner.value("processes", Json{})) all.push_back(process.get<record::Process>());
}

double seconds_seen(const record::Process& process) {
  const auto start = sys::parse_time(process.started_at);
  const auto end = sys::parse_time(process.last_seen_at);
  return start && end ? sys::seconds(*end - *start) : 0;
}

Profile profile_in(const Json& report) {
  Profile profile{report.at("job"), report.at("run"), report.at("host"),
                  report.at("outcome").get<std::optional<std::string>>()};
  const auto time_at = [&](const char* key) {
    return sys::parse_time(report.at(key).get<std::optional<std::string>>().value_or(""));
  };
  if (const auto start = time_at("started_at"), end = time_at("ended_at"); start && end)
    profile.seconds = sys::seconds(*end - *start);
  profile.whole = cost_in(report);
  profile.history = report.value("history", Json{}).get<std::optional<std::string>>();
  std::vector<record::Process> processes;
  for (const Json& step : report.at("steps")) {
    profile.steps[step.at("step")] = cost_in(step);
    take_processes(step, processes);
    for (const Json& task : step.at("tasks")) take_processes(task, processes);
  }
  for (const record::Process& process : processes) {
    Profile::Command& command = profile.commands[portable_command(process)];
    command.program = process.name;
    command.subject = subject_of_command(process);
    command.is_well_sampled |= process.argv && seconds_seen(process) >= 1;
    record::raise(command.peak, process.peak);
    command.cpu_seconds = command.cpu_seconds.value_or(0) + process.cpu_seconds;
  }
  profile.unluckiest_peak = unluckiest_peak(std::move(processes));
  return profile;
}

std::optional<Profile> load_if_there(const std::string& path, const std::string& subject) try {
  std::optional<std::string> text;
  try {
    text = sys::read_file(path);
  } catch (const sys::Error& error) {
    sys::refuse("{}; {}", error.what(), kHowToSave);
  }
  if (!text) return std::nullopt;
  // A document needs memory even to be destroyed, so a lack of it must show before it is built.
  constexpr size_t kMostGrowth = 16;
  ::operator delete(::operator new(text->size() * kMostGrowth));
  return parse_profile(*text, subject);
} catch (const std::bad_alloc&) {
  sys::refuse(
      "{} is too large to read in the memory that this process may have; raise its limit, or save the report "
      "of a smaller run",
      subject);
}

}  // namespace

Profile profile_of(const RunRecord& run) { return profile_in(document(run)); }

Profile parse_profile(std::string_view text, const std::string& subject) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    sys::refuse("{} is UTF-16 text; save it as UTF-8", subject);
  const Json report = sys::parse_json(text, subject);
  if (report.is_object() && report.value("format", Json{}).is_number() && report["format"] > record::kFormat)
    sys::refuse("{} is a report of a newer jobhook; use that one", subject);
  try {
    return profile_in(report);
  } catch (const Json::exception&) {
  } catch (const sys::Error&) {
  }
  sys::refuse("{} is not a report of jobhook's, or it is damaged; {}", subject, kHowToSave);
}

Profile load_profile(const std::string& path) {
  const std::string subject = "the baseline " + sys::printable(path);
  auto profile = load_if_there(path, subject);
  if (!profile) sys::refuse("{} does not exist; {}", subject, kHowToSave);
  return std::move(*profile);
}

std::optional<record::Peaks> load_history(const std::string& path) {
  const std::string subject = "the history " + sys::printable(path);
  const auto profile = load_if_there(path, subject);
  if (!profile) return std::nullopt;
  record::Peaks peaks;
  try {
    record::parse_peaks(profile->history.value_or(""), peaks);
  } catch (const sys::Error& error) {
    sys::refuse("{} is damaged: {}; {}", subject, error.what(), kHowToSave);
  }
  if (profile->history) return peaks;
  // A run without job.fit still shows what its programs can come to.
  for (const auto& [text, command] : profile->commands)
    record::raise_peak(peaks, record::key_of_program(command.program), command.peak.value_or(0));
  return peaks;
}

}  // namespace jobhook::report
