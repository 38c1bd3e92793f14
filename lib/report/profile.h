#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "lib/record/history.h"
#include "lib/report/run.h"

// What two runs are compared by. Either may be known only from its saved `report --json`.
namespace jobhook::report {

struct Cost {
  std::optional<uint64_t> peak;  // Without cache.
  std::optional<double> cpu_seconds;
};
JOBHOOK_JSON(Cost, peak, cpu_seconds)

struct Profile {
  struct Command : Cost {
    std::string program;
    std::string subject;           // The file or the package that it works on, if it names one.
    bool is_well_sampled = false;  // If not, its peak may have been far higher.
  };

  std::string job;
  std::string run;
  std::string host;
  std::optional<std::string> outcome;
  std::optional<double> seconds;
  Cost whole;
  std::map<std::string, Cost> steps;
  // Of the processes that ran one command, the highest peak and the sum of the CPU times.
  std::map<std::string, Command> commands;
  // The peak that it would have had if its largest processes had run at the same time, as many as ever did.
  uint64_t unluckiest_peak = 0;
  std::optional<std::string> history;
};

Profile profile_of(const RunRecord& run);
// Each refuses what is no report. `subject` names the text in messages.
Profile parse_profile(std::string_view text, const std::string& subject);
Profile load_profile(const std::string& path);
// What a saved report says of its commands' peaks. Nothing if there is no such file.
std::optional<record::Peaks> load_history(const std::string& path);

}  // namespace jobhook::report
