#pragma once

#include <algorithm>
#include <optional>

namespace jobhook::sys {

// The lower of two limits, where an empty one is no limit.
template <typename T>
std::optional<T> lesser(std::optional<T> first, std::optional<T> second) {
  if (first && second) return std::min(*first, *second);
  return first ? first : second;
}

}  // namespace jobhook::sys
