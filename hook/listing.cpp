#include "hook/listing.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "hook/records.h"
#include "lib/config/units.h"
#include "lib/report/terminal.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

// A date, with as much of a UTC time as is given, or else how long ago.
sys::WallTime parse_moment(const std::string& given, std::string_view flag) {
  constexpr std::string_view kMidnight = "0000-00-00T00:00:00.000Z";
  constexpr size_t kDateLength = 10;
  std::string text = sys::lower(sys::trim(given));
  if (text.size() < kDateLength || text[4] != '-') {
    if (text.ends_with("ago")) text.resize(text.size() - 3);
    if (sys::to_number<double>(text) || std::ranges::count(text, ':') > 0) {
      sys::refuse("{}: {} is ambiguous; give an age such as 2h, or a date such as 2026-12-25", flag,
                  sys::quote(given));
    }
    return sys::wall_time() - config::parse_duration(text, flag);
  }
  if (text.ends_with('z')) text.pop_back();
  if (text.size() > kDateLength && sys::contains("t ", text.substr(kDateLength, 1))) text[kDateLength] = 'T';
  const auto time = sys::parse_time(text.append(kMidnight.substr(std::min(text.size(), kMidnight.size()))));
  if (!time) {
    sys::refuse("{}: {} is not a time; write one in UTC, such as 2026-12-25 or 2026-12-25T10:30", flag,
                sys::quote(given));
  }
  return *time;
}

}  // namespace

void Span::declare(CLI::App& app) {
  app.add_option("--since", since_, "Started since: an age such as 2h, or a UTC date and time")
      ->type_name("TIME");
  app.add_option("--until", until_, "Started no later than this")->type_name("TIME");
}

report::Selection Span::selection() const {
  report::Selection selection;
  if (since_) selection.since = parse_moment(*since_, "--since");
  if (until_) selection.until = parse_moment(*until_, "--until");
  return selection;
}

void JsonArray::print(const Json& item) {
  fmt::print("{}\n{}", std::exchange(is_empty_, false) ? "[" : ",", sys::to_text(item));
}

void JsonArray::close() const { fmt::print("{}]\n", is_empty_ ? "[" : "\n"); }

std::string fitted(report::Table table) { return report::table_text(std::move(table), output_width()); }

}  // namespace jobhook::hook
