#include "lib/record/history.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <span>
#include <utility>

#include "lib/record/masking.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::record {
namespace {

bool is_alphanumeric(char c) { return sys::is_letter(c) || sys::is_digit(c); }

// As mktemp, a hash or a pid would have made it.
bool looks_random(std::string_view run) {
  if (run.size() < 6) return false;
  const bool has_capital =
      std::ranges::any_of(run.substr(1), [](char c) { return sys::is_letter(c) && !sys::is_lower(c); });
  const bool has_inner_digit = std::ranges::adjacent_find(run, [](char a, char b) {
                                 return sys::is_digit(a) && sys::is_letter(b);
                               }) != run.end();
  return has_capital || has_inner_digit || std::ranges::count_if(run, sys::is_digit) >= 5 ||
         run.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string without_random_parts(std::string_view word) {
  std::string kept;
  while (!word.empty()) {
    const auto length = std::ranges::find_if_not(word, is_alphanumeric) - word.begin();
    const std::string_view run = word.substr(0, std::max<size_t>(length, 1));
    kept += looks_random(run) ? "*" : run;
    word.remove_prefix(run.size());
  }
  return kept;
}

std::string stable_part(std::string_view word) {
  const size_t first_slash = word.find('/');
  const size_t name_at = word.rfind('/') + 1;
  const std::string_view folder = word.substr(0, name_at);
  const std::string_view name = word.substr(name_at);
  const std::string_view type = name.substr(name.rfind('.') == name.npos ? name.size() : name.rfind('.') + 1);
  if (name.starts_with("tmp") || folder.ends_with("/tmp/") || folder.ends_with("/shm/") ||
      (name.starts_with("cc") && name.find('.') == 8 && sys::is_among(type, "s o res")))
    return "";
  // A path that is outside the working directory, perhaps after an option, may name the checkout folder.
  const bool is_outside =
      first_slash != word.npos && (first_slash == 0 || word.starts_with('-') || word.starts_with(".."));
  if (is_outside && (type.empty() || !sys::is_letter(type.front()))) return "";
  const bool is_source = sys::is_among(type, "c cc cpp cxx C cu m mm f f90 F90 rs go java swift py js ts");
  return (is_outside ? "" : without_random_parts(folder)) +
         (is_source ? std::string{name} : without_random_parts(name));
}

CommandKey hashed(std::string_view text) { return static_cast<CommandKey>(sys::stable_hash(text)); }

// The words of a command line that tell it from others, and that stay the same from one build to the next.
std::vector<std::string> stable_words(const std::vector<std::string>& arguments) {
  std::vector<std::string> words;
  const std::vector<std::string> safe = masked(arguments);
  for (const std::string& argument : std::span{safe}.subspan(safe.empty() ? 0 : 1)) {
    for (const std::string_view word : sys::split(argument, " \t\n=,:\"'")) {
      if (std::string part = stable_part(word); !part.empty()) words.push_back(std::move(part));
    }
  }
  return words;
}

}  // namespace

CommandKey key_of_command(std::string_view name, const std::vector<std::string>& arguments) {
  return hashed(fmt::format("{}\n{}", name, fmt::join(stable_words(arguments), " ")));
}

CommandKey key_of_program(std::string_view name) { return hashed(name); }

void raise_peak(Peaks& peaks, CommandKey key, uint64_t bytes) { peaks[key] = std::max(peaks[key], bytes); }

Peaks updated(const Peaks& earlier, const Peaks& later) {
  Peaks kept;
  for (const Peaks* source : {&later, &earlier}) {
    std::vector<std::pair<CommandKey, uint64_t>> ranked{source->begin(), source->end()};
    std::ranges::sort(ranked, std::greater{}, [](const auto& entry) { return entry.second; });
    for (const auto& entry : ranked) {
      if (kept.size() < kMostCommands) kept.insert(entry);
    }
  }
  return kept;
}

std::string to_text(const Peaks& peaks) {
  std::vector<std::pair<CommandKey, uint64_t>> sorted{peaks.begin(), peaks.end()};
  std::ranges::sort(sorted);
  std::string text;
  for (const auto& [key, bytes] : sorted)
    fmt::format_to(std::back_inserter(text), "{}:{} ", key, bytes >> 10);
  return text;
}

void parse_peaks(std::string_view text, Peaks& peaks) {
  constexpr uint64_t kMostKibibytes = uint64_t{1} << 40;
  for (const std::string_view entry : sys::split(text)) {
    const size_t colon = entry.find(':');
    const auto key = sys::to_number<CommandKey>(entry.substr(0, colon));
    const auto kibibytes = sys::to_number<uint64_t>(entry.substr(colon + 1));
    if (colon == entry.npos || !key || !kibibytes || *kibibytes > kMostKibibytes)
      sys::fail("{} is no command's peak", sys::quote(entry));
    raise_peak(peaks, *key, *kibibytes << 10);
  }
}

}  // namespace jobhook::record
