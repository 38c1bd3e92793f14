#include "lib/report/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace jobhook::report {

std::string size_text(std::optional<uint64_t> bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (!bytes) return "-";
  auto value = static_cast<double>(*bytes);
  size_t unit = 0;
  for (; std::round(value) >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, unit > 0 && value < 9.95 ? 1 : 0, kUnits.at(unit));
}

std::string duration_text(std::optional<double> seconds) {
  constexpr double kLongest = 1e15;
  if (!seconds) return "-";
  const double exact = std::clamp(*seconds, 0.0, kLongest);
  const int64_t whole = std::llround(exact);
  if (exact < 10 && exact != std::floor(exact)) return fmt::format("{:.{}f}s", exact, exact < 1 ? 2 : 1);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h {}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d {}h", whole / 86400, whole / 3600 % 24);
}

std::string counted(uint64_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

std::string listed(const std::vector<std::string>& items, uint64_t total) {
  const bool has_more = total > items.size();
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += i + 1 == items.size() && !has_more ? " and " : ", ";
    text += items[i];
  }
  return has_more ? fmt::format("{} and {} more", text, total - items.size()) : text;
}

std::vector<std::string> without_repeats(std::vector<std::string> items) {
  std::set<std::string> seen;
  std::erase_if(items, [&](const std::string& item) { return !seen.insert(item).second; });
  return items;
}

}  // namespace jobhook::report
