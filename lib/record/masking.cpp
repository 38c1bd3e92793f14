#include "lib/record/masking.h"

#include <algorithm>
#include <cctype>
#include <string_view>

#include "lib/record/command_line.h"
#include "lib/sys/text.h"

namespace jobhook::record {
namespace {

using Text = std::string_view;

constexpr Text kMask = "***";
constexpr Text kWordEnds = " \t\r\n'\";&|";

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-';
}

bool is_option_character(char c) { return is_name_character(c) || c == '.'; }

// "dbPass" becomes "db_pass".
std::string snake_case(Text name) {
  std::string result;
  for (const char c : name) {
    if (c >= 'A' && c <= 'Z' && !result.empty() && result.back() >= 'a') result += '_';
    result += c;
  }
  return sys::lower(result);
}

// Services give their tokens prefixes so that they can be found.
bool is_token(Text word) {
  static const auto kPrefixes =
      sys::split("ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xoxb- xoxp- npm_ sk- AKIA ASIA eyJ");
  return word.size() >= 20 &&
         std::ranges::any_of(kPrefixes, [&](Text prefix) { return word.starts_with(prefix); });
}

// The length of the value at the start of `text`, with its quotes.
size_t value_length(Text text, Text ends) {
  const bool is_quoted = text.starts_with('"') || text.starts_with('\'');
  const size_t end = is_quoted ? text.find(text.front(), 1) : text.find_first_of(ends);
  return end == Text::npos ? text.size() : end + (is_quoted ? 1 : 0);
}

// The length of the option at the start of `word` that takes NAME:PASSWORD, as in "--user" and "-fsSu", or 0.
size_t login_option_length(Text word) {
  if (word == "--user" || word == "--proxy-user") return word.size();
  if (!word.starts_with('-')) return 0;
  const size_t at = word.find_first_of("uU");
  return at != Text::npos && std::ranges::all_of(word.substr(1, at), sys::is_letter) ? at + 1 : 0;
}

bool takes_a_login(Text option) { return !option.empty() && login_option_length(option) == option.size(); }

// `rest` follows the scheme. A password that was not escaped can hold a slash or an at sign.
std::pair<size_t, size_t> secret_in_url(Text scheme, Text rest, bool is_script) {
  constexpr size_t kStart = Text{"://"}.size();
  const Text url = rest.substr(kStart, rest.substr(kStart).find_first_of(is_script ? " \t\r\n'\"" : " \r\n"));
  const Text authority = url.substr(0, url.find('/'));
  const size_t colon = authority.find(':');
  const size_t at = url.rfind('@');
  if (at == Text::npos) return {};
  // A port may be followed by a scope, as in "host:4873/@scope/package".
  const bool has_port =
      colon != Text::npos && std::ranges::all_of(authority.substr(colon + 1), sys::is_digit);
  if (colon < at && !(has_port && url[at - 1] == '/')) return {kStart + colon + 1, at - colon - 1};
  const size_t user = authority.rfind('@');
  return {kStart, user != Text::npos && scheme.starts_with("http") ? user : 0};
}

// Where the secret is in the text after a name, as an offset and a length. In a script a blank ends a value.
std::pair<size_t, size_t> secret_after(Text name, Text rest, bool is_script) {
  if (rest.starts_with("://")) return secret_in_url(name, rest, is_script);
  if (rest.starts_with(':') && login_option_length(name) > 0)
    return {1, value_length(rest.substr(1), is_script ? kWordEnds : "")};
  const size_t start = std::min(rest.find_first_not_of("=:\\\"' "), rest.size());
  const Text link = rest.substr(0, start);
  const bool is_option =
      name.starts_with('-') && link.starts_with(' ') && !rest.substr(start).starts_with('-');
  const bool is_login = (is_option || link == "=" || link == "\"" || link == "'") && takes_a_login(name) &&
                        sys::contains(rest.substr(start, value_length(rest.substr(start), kWordEnds)), ":");
  const bool has_value = is_option || link.find_first_of("=:") != Text::npos;
  if (!is_login && !(has_value && names_a_secret(name))) return {};
  const size_t from = link.ends_with('"') || link.ends_with('\'') ? start - 1 : start;
  // A header's value has blanks in it, as in "Authorization: Bearer TOKEN".
  const Text ends = link.starts_with(':') ? "\r\n'\"" : kWordEnds;
  return {from, value_length(rest.substr(from), is_script ? ends : "")};
}

// Stops once it has more than is kept, so a huge argument costs little.
std::string masked_text(Text text, bool is_script) {
  std::string result;
  while (!text.empty() && result.size() <= kLongestArgument) {
    const auto is_in_name = text.starts_with('-') ? is_option_character : is_name_character;
    const auto length = static_cast<size_t>(std::ranges::find_if_not(text, is_in_name) - text.begin());
    const Text name = text.substr(0, std::max<size_t>(length, 1));
    text.remove_prefix(name.size());
    const auto [offset, size] = is_token(name) ? std::pair{size_t{0}, value_length(text, kWordEnds)}
                                               : secret_after(name, text, is_script);
    result += is_token(name) ? kMask : name;
    if (size == 0) continue;
    if (!is_token(name)) result.append(text.substr(0, offset)).append(kMask);
    text.remove_prefix(offset + size);
  }
  return result;
}

std::string masked_argument(const std::vector<std::string>& arguments, size_t index) {
  const Text word = arguments[index];
  const Text option = index > 0 && arguments[index - 1].starts_with('-') ? Text{arguments[index - 1]} : "";
  const bool is_value =
      !option.empty() && std::ranges::all_of(option, is_option_character) && !word.starts_with('-');
  const bool is_login = takes_a_login(option) && sys::contains(word, ":");
  if (is_value && (is_login || names_a_secret(option))) return std::string{kMask};
  // A process that rewrites its title has all of it in its first argument.
  return masked_text(word, index == 0 || (is_value && option.size() <= 4 && option.ends_with('c')));
}

}  // namespace

bool names_a_secret(std::string_view name) {
  static const auto kParts = sys::split(
      "password passwd passphrase secret token credential authorization cookie apikey accesskey privatekey "
      "signature");
  static const auto kWords = sys::split("pwd pw key auth sig bearer pin otp");
  const std::string lower = sys::lower(name);
  const std::string words = snake_case(name);
  return std::ranges::any_of(kParts, [&](Text part) { return sys::contains(lower, part); }) ||
         std::ranges::any_of(sys::split(words, "_-."),
                             [](Text word) { return word.ends_with("pass") || sys::has(kWords, word); });
}

std::vector<std::string> masked(const std::vector<std::string>& arguments) {
  std::vector<std::string> result;
  result.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) result.push_back(masked_argument(arguments, i));
  return result;
}

}  // namespace jobhook::record
