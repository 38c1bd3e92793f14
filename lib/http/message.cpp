#include "lib/http/message.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "lib/sys/text.h"

namespace jobhook::http {
namespace {

std::string unescaped(std::string_view text) {
  std::string plain;
  for (; !text.empty(); text.remove_prefix(1)) {
    auto byte = static_cast<unsigned char>(text.front());
    unsigned char coded = 0;
    if (byte == '%' && text.size() > 2 &&
        std::from_chars(&text[1], &text[2] + 1, coded, 16).ptr == &text[2] + 1) {
      byte = coded;
      text.remove_prefix(2);
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

std::string_view before_query(std::string_view target) { return target.substr(0, target.find('?')); }

std::vector<std::string_view> parameters_of(std::string_view target) {
  return sys::split(target.substr(std::min(before_query(target).size() + 1, target.size())), "&");
}

bool has_key(std::string_view parameter, std::string_view key) {
  return unescaped(parameter.substr(0, parameter.find('='))) == key;
}

}  // namespace

std::string path_of(std::string_view target) {
  std::string_view path = before_query(target);
  if (const size_t host = path.find("://"); host < path.find('/'))
    path.remove_prefix(std::min(path.find('/', host + 3), path.size()));
  return unescaped(path);
}

std::optional<std::string> parameter_of(std::string_view target, std::string_view key) {
  for (const std::string_view parameter : parameters_of(target)) {
    if (!has_key(parameter, key)) continue;
    std::string value{parameter.substr(std::min(parameter.find('='), parameter.size() - 1) + 1)};
    std::ranges::replace(value, '+', ' ');
    return unescaped(value);
  }
  return std::nullopt;
}

std::string with_parameter(std::string_view target, std::string_view key, std::string_view value) {
  std::string changed = fmt::format("{}?", before_query(target));
  for (const std::string_view parameter : parameters_of(target)) {
    if (!has_key(parameter, key)) changed.append(parameter).append("&");
  }
  return fmt::format("{}{}={}", changed, key, escaped(value));
}

std::string escaped(std::string_view text) {
  std::string coded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = std::isalnum(byte) != 0 || sys::contains("-._~/", {&c, 1});
    coded += is_plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return coded;
}

uint32_t big_endian(std::string_view bytes) {
  uint32_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

std::string to_big_endian(size_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16), static_cast<char>(number >> 8),
          static_cast<char>(number)};
}

}  // namespace jobhook::http
