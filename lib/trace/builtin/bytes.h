// Integers in this machine's byte order, at any alignment.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

namespace jobhook::trace {

// Zero if it lies beyond the end.
template <typename Value>
Value value_at(std::string_view bytes, size_t offset) {
  Value value{};
  if (offset <= bytes.size() && sizeof value <= bytes.size() - offset)
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <typename Value>
void append_value(std::string& out, const Value& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Up to its first NUL, and with one.
inline void append_text(std::string& out, std::string_view text) {
  out.append(text.substr(0, text.find('\0'))).push_back('\0');
}

}  // namespace jobhook::trace
