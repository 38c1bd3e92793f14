#include "lib/config/units.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <csignal>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "lib/sys/error.h"
#include "lib/sys/signal_name.h"
#include "lib/sys/text.h"

namespace jobhook::config {
namespace {

// Far above any machine, and low enough that sums of sizes can't overflow.
constexpr uint64_t kLargestSize = uint64_t{1} << 53;
constexpr uint64_t kSmallestMemoryLimit = uint64_t{1} << 20;
constexpr double kMinute = 60;
constexpr double kHour = 60 * kMinute;
constexpr double kDay = 24 * kHour;
constexpr double kLongestSeconds = 100 * 365 * kDay;

// Takes the leading run of `characters`, and the blanks after it, off `text`.
std::string_view take(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text = sys::trim(text.substr(taken.size()));
  return taken;
}

std::optional<double> take_number(std::string_view& text) {
  return sys::to_number<double>(take(text, "0123456789."));
}

std::optional<double> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const size_t power = std::string_view{"kmgtpe"}.find(unit.front());
  constexpr std::array<std::string_view, 4> kEndings{"", "b", "i", "ib"};
  if (power == std::string_view::npos || !sys::has(kEndings, unit.substr(1))) return std::nullopt;
  return std::ldexp(1.0, static_cast<int>(10 * (power + 1)));
}

std::optional<double> seconds_in(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 6> kUnits{{{"ms msec", 0.001},
                                                                       {"s sec secs second seconds", 1},
                                                                       {"m min mins minute minutes", kMinute},
                                                                       {"h hr hrs hour hours", kHour},
                                                                       {"d day days", kDay},
                                                                       {"w week weeks", 7 * kDay}}};
  for (const auto& [spellings, seconds] : kUnits) {
    if (sys::is_among(unit, spellings)) return seconds;
  }
  return std::nullopt;
}

// HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]. Schedulers disagree on what two fields alone mean.
std::optional<double> clock_seconds(std::string_view text) {
  constexpr std::array kWeights{kDay, kHour, kMinute, 1.0};
  const auto fields = sys::split(text, ":-");
  std::string separators;
  std::ranges::copy_if(text, std::back_inserter(separators), [](char c) { return !sys::is_digit(c); });
  const size_t first = separators == "::" ? 1 : 0;
  if ((first == 0 && !std::string_view{"-::"}.starts_with(separators)) ||
      fields.size() != separators.size() + 1)
    return std::nullopt;
  double total = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto value = sys::to_number<double>(fields[i]);
    if (!value || (first + i >= 2 && *value >= 60)) return std::nullopt;
    total += *value * kWeights.at(first + i);
  }
  return total;
}

std::optional<double> summed_seconds(std::string_view text) {
  if (text.empty()) return std::nullopt;
  double total = 0;
  for (bool first = true; !text.empty(); first = false) {
    const auto number = take_number(text);
    if (first && text.empty()) return number;
    const auto unit = seconds_in(take(text, "abcdefghijklmnopqrstuvwxyz"));
    if (!number || !unit) return std::nullopt;
    total += *number * *unit;
  }
  return total;
}

}  // namespace

std::vector<std::string_view> split_list(std::string_view text) { return sys::split(text, " \t\r\n,"); }

uint64_t parse_size(std::string_view text, std::string_view subject) {
  const std::string spelled = sys::lower(sys::trim(text));
  if (spelled.starts_with('-'))
    sys::refuse("{}: {} is negative; give a size such as 512M", subject, sys::quote(text));
  if (sys::contains(spelled, ",")) {
    sys::refuse("{}: the comma in {} is ambiguous; write a size such as 1.5G or 1500M", subject,
                sys::quote(text));
  }
  std::string_view rest = spelled;
  // Kubernetes has 2e9, with no unit.
  const bool has_exponent =
      sys::contains(spelled, "e") && sys::is_digit(spelled.back()) && sys::is_digit(spelled.front());
  const auto number = has_exponent ? sys::to_number<double>(std::exchange(rest, "")) : take_number(rest);
  const auto unit = bytes_in(rest);
  if (!number || !unit)
    sys::refuse("{}: {} is not a size; write one such as 512M or 1.5G", subject, sys::quote(text));
  if (*number * *unit >= static_cast<double>(kLargestSize)) {
    sys::refuse("{}: {} is too large; give a size below 8P", subject, sys::quote(text));
  }
  return static_cast<uint64_t>(*number * *unit);
}

std::string size_text(uint64_t bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.5g} {}", value, kUnits.at(unit));
}

uint64_t parse_memory_limit(std::string_view text, std::string_view subject) {
  const uint64_t size = parse_size(text, subject);
  if (size >= kSmallestMemoryLimit) return size;
  if (const auto bare = sys::to_number<double>(text); bare && *bare > 0) {
    sys::refuse("{}: {} bytes is too small for a limit; did you mean {}M?", subject, *bare, *bare);
  }
  sys::refuse("{}: {} is too small for a limit; give at least 1M, or none at all", subject, sys::quote(text));
}

std::chrono::milliseconds parse_duration(std::string_view text, std::string_view subject) {
  const std::string spelled = sys::lower(sys::trim(text));
  const auto seconds =
      spelled.find_first_of(":-") != std::string::npos ? clock_seconds(spelled) : summed_seconds(spelled);
  if (!seconds) {
    sys::refuse("{}: {} is not a time; write one such as 90s, 15m, 2h or 01:30:00", subject,
                sys::quote(text));
  }
  if (*seconds > kLongestSeconds)
    sys::refuse("{}: {} is too long; give at most 100 years", subject, sys::quote(text));
  return std::chrono::milliseconds{std::llround(*seconds * 1000)};
}

uint64_t parse_count(std::string_view text, std::string_view subject, uint64_t most) {
  const auto count = sys::to_number<uint64_t>(text);
  if (!count || *count == 0 || *count > most) {
    sys::refuse("{}: {} is not valid; give a whole number from 1 to {}", subject, sys::quote(text), most);
  }
  return *count;
}

double parse_percent(std::string_view text, std::string_view subject) {
  std::string_view rest = sys::trim(text);
  const auto percent = take_number(rest);
  if (!percent || (!rest.empty() && rest != "%"))
    sys::refuse("{}: {} is not valid; give a percentage, such as 20%", subject, sys::quote(text));
  if (rest.empty() && *percent > 0 && *percent < 1)
    sys::refuse("{}: {} is ambiguous; write {:g}% or {:g}%", subject, sys::quote(text), *percent * 100,
                *percent);
  return *percent;
}

double parse_cpus(std::string_view text, std::string_view subject) {
  constexpr double kFewest = 0.01;  // The kernel's least quota, 1 ms in each 100.
  constexpr double kMost = 65536;
  std::string_view rest = sys::trim(text);
  auto cpus = take_number(rest);
  if (cpus && rest == "m") *cpus /= 1000;  // Kubernetes' spelling.
  if (!cpus || (!rest.empty() && rest != "m") || *cpus < kFewest || *cpus > kMost) {
    sys::refuse("{}: {} is not valid; give a number of CPUs from {} to {}, such as 1.5", subject,
                sys::quote(text), kFewest, kMost);
  }
  return *cpus;
}

int parse_signal(std::string_view text, std::string_view subject) {
  std::string name = sys::lower(sys::trim(text));
  if (name.starts_with("sig")) name.erase(0, 3);
  for (int number = 1; number <= SIGRTMAX; ++number) {
    if (name == std::to_string(number) || name == sys::lower(sys::signal_text(number))) return number;
  }
  sys::refuse("{}: {} is not a signal; give a name such as TERM, or a number from 1 to {}", subject,
              sys::quote(text), SIGRTMAX);
}

}  // namespace jobhook::config
