#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jobhook::sys {

inline constexpr std::string_view kBlanks = " \t\r\n";

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
inline bool is_letter(char c) { return is_lower(c) || (c >= 'A' && c <= 'Z'); }
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <typename Range, typename Value>
bool has(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

// Whether the byte is the first of a UTF-8 character.
inline bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

// Whether the word is one of those in `list`, which has a space between each two.
bool is_among(std::string_view word, std::string_view list);
// The word after `option` in a command line. Empty if there is none.
inline std::string option_value(const std::vector<std::string>& words, std::string_view option) {
  const auto found = std::find(words.begin(), words.end(), option);
  return words.end() - found > 1 ? found[1] : "";
}

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);

// The non-empty pieces between any of the separators. They point into `text`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = kBlanks);

// The whole of `text`, blanks aside, as a number.
template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  text = trim(text);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The rest of the line that starts with `key` and a blank, as in the kernel's "key value" files.
std::optional<std::string_view> keyed_line(std::string_view text, std::string_view key);
std::optional<uint64_t> keyed_number(std::string_view text, std::string_view key);

// Replaces what is not UTF-8 with U+FFFD.
std::string valid_utf8(std::string_view text);

// Users' text made harmless for a terminal or a log line: control characters become escapes, and so does the
// bracket of "##[", which a CI runner takes for a command wherever it is in a line.
std::string printable(std::string_view text);

// Users' text for a message: printable, in quotes, and cut short if it is very long.
std::string quote(std::string_view text);

// "; did you mean "X"?" for the candidate nearest to `given`; empty if there are no candidates.
std::string did_you_mean(std::string_view given, const std::vector<std::string>& candidates);

}  // namespace jobhook::sys
