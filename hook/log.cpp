#include "lib/record/log.h"

#include <fmt/format.h>

#include "hook/command.h"
#include "lib/config/units.h"
#include "lib/sys/dir.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

Handler declare_log(CLI::App& app) {
  const auto count = std::make_shared<std::optional<std::string>>();
  app.add_option("-n,--lines", *count, "Only the last N lines")->type_name("N");
  return [count](const Options&) {
    const size_t wanted = *count ? config::parse_count(**count, "--lines", UINT32_MAX) : SIZE_MAX;
    // No settings are read: broken ones are among the things that the log tells of.
    const auto directory = sys::Dir::open(job::log_directory(sys::current_user()));
    if (!directory) return kSuccess;
    std::string text = directory->read(record::kOlderLogFile).value_or("");
    text += "\n" + directory->read(record::kLogFile).value_or("");
    const auto lines = sys::split(text, "\n");
    for (const std::string_view line : std::span{lines}.last(std::min(wanted, lines.size()))) {
      fmt::print("{}\n", sys::printable(line));
    }
    return kSuccess;
  };
}

const Command kLog{Topic::kRecords, "log", "Show jobhook's own log, with the errors that engines hide",
                   declare_log};

}  // namespace
}  // namespace jobhook::hook
