#include "lib/config/warnings.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "lib/config/units.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/signal_name.h"
#include "lib/sys/text.h"

namespace jobhook::config {
namespace {

constexpr size_t kMostWarnings = 16;

Warning parse_warning(std::string_view text, std::string_view subject) {
  const size_t at = text.find('@');
  if (at == std::string_view::npos)
    sys::refuse("{}: {} is not a warning; write one such as USR1@75% or QUIT@10s", subject, sys::quote(text));
  const int signal = parse_signal(text.substr(0, at), subject);
  const std::string_view when = sys::trim(text.substr(at + 1));
  if (!when.ends_with('%')) return {.signal = signal, .lead = parse_duration(when, subject)};
  const auto percent = sys::to_number<int>(when.substr(0, when.size() - 1));
  if (!percent || *percent < 1 || *percent > 99)
    sys::refuse("{}: the share {} is not valid; give a whole one from 1% to 99%", subject, sys::quote(when));
  return {.signal = signal, .percent = percent};
}

}  // namespace

std::vector<Warning> parse_warnings(std::string_view text, std::string_view subject) {
  // Blanks separate warnings, but may also stand inside one: "USR1 @ 75 %".
  const auto words = split_list(text);
  std::vector<std::string> items;
  for (size_t i = 0; i < words.size() && items.size() <= kMostWarnings; ++i) {
    const bool is_signal = (sys::contains(words[i], "@") && !words[i].starts_with('@')) ||
                           (i + 1 < words.size() && words[i + 1].starts_with('@'));
    if (is_signal || items.empty()) items.emplace_back();
    items.back() += fmt::format("{}{}", items.back().empty() ? "" : " ", words[i]);
  }
  if (items.empty() || items.size() > kMostWarnings)
    sys::refuse("{}: give 1 to {} warnings, such as USR1@75%", subject, kMostWarnings);
  std::vector<Warning> warnings;
  warnings.reserve(items.size());
  for (const std::string& item : items) warnings.push_back(parse_warning(item, subject));
  std::ranges::sort(warnings, {}, [](const Warning& one) {
    return std::tuple{one.percent, one.lead, one.signal};
  });
  warnings.erase(std::unique(warnings.begin(), warnings.end()), warnings.end());
  return warnings;
}

std::string warnings_text(const std::vector<Warning>& warnings) {
  std::string text;
  for (const auto& [signal, lead, percent] : warnings) {
    text +=
        fmt::format("{}{}@{}", text.empty() ? "" : " ", sys::signal_text(signal),
                    lead ? fmt::format("{}s", sys::seconds(*lead)) : fmt::format("{}%", percent.value_or(0)));
  }
  return text;
}

}  // namespace jobhook::config
