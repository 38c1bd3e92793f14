#include "lib/sys/text.h"

#include <fmt/format.h>

#include <numeric>

#include "lib/sys/json.h"

namespace jobhook::sys {
namespace {

constexpr size_t kLongestQuote = 160;

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// The length of the character at the start of valid UTF-8 if it steers a terminal, else 0:
// C0 and C1 controls, line separators, and the marks that reorder text.
size_t control_length(std::string_view text) {
  const auto byte = [&](size_t at) { return static_cast<unsigned char>(text[at]); };
  if (byte(0) < 0x20 || byte(0) == 0x7f) return 1;
  if (byte(0) == 0xc2 && byte(1) < 0xa0) return 2;
  if (byte(0) == 0xe2 && byte(1) == 0x80 && byte(2) >= 0xa8 && byte(2) <= 0xae) return 3;
  if (byte(0) == 0xe2 && byte(1) == 0x81 && byte(2) >= 0xa6 && byte(2) <= 0xa9) return 3;
  return 0;
}

}  // namespace

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string lower(std::string_view text) {
  std::string result{text};
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::optional<std::string_view> keyed_line(std::string_view text, std::string_view key) {
  for (size_t at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    if ((at == 0 || text[at - 1] == '\n') && (rest.starts_with(' ') || rest.starts_with('\t'))) {
      return trim(rest.substr(0, rest.find('\n')));
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key) {
  const auto line = keyed_line(text, key);
  return line ? to_number<uint64_t>(line->substr(0, line->find_first_of(kBlanks))) : std::nullopt;
}

std::string valid_utf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return std::string{text};
  return Json::parse(to_text(Json(text))).get<std::string>();
}

bool is_among(std::string_view word, std::string_view list) {
  if (word.empty() || contains(word, " ")) return false;
  for (size_t at = list.find(word); at != std::string_view::npos; at = list.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) return true;
  }
  return false;
}

std::string printable(std::string_view text) {
  const std::string valid = valid_utf8(text);
  std::string result;
  for (std::string_view rest = valid; !rest.empty();) {
    const bool opens_command = rest.front() == '[' && (result.ends_with("##") || result.ends_with("##vso"));
    const size_t control = opens_command ? 1 : control_length(rest);
    for (const unsigned char byte : rest.substr(0, control)) result += fmt::format("\\x{:02x}", byte);
    if (control == 0) result += rest.front();
    rest.remove_prefix(std::max<size_t>(control, 1));
  }
  return result;
}

std::string quote(std::string_view text) {
  return fmt::format("\"{}{}\"", printable(text.substr(0, kLongestQuote)),
                     text.size() > kLongestQuote ? "..." : "");
}

std::string did_you_mean(std::string_view given, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return {};
  const std::string wanted = lower(given.substr(0, kLongestQuote));
  const auto distance = [&](const std::string& candidate) { return edit_distance(wanted, lower(candidate)); };
  return fmt::format("; did you mean {}?", quote(*std::ranges::min_element(candidates, {}, distance)));
}

}  // namespace jobhook::sys
