#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Figures and lists as people read them. A figure that is not known is "-".
namespace jobhook::report {

using Sentences = std::vector<std::string>;

// 512 B, 96 MiB, 4.0 GiB.
std::string size_text(std::optional<uint64_t> bytes);
// 0.25s, 3m 12s, 2d 4h.
std::string duration_text(std::optional<double> seconds);
// "1 task", "2 tasks", "3 processes".
std::string counted(uint64_t count, std::string_view noun);
// "a, b and c", or "a, b and 7 more" where `items` are the first of `total`.
std::string listed(const std::vector<std::string>& items, uint64_t total = 0);
// The first items, for a list or a table that has room for only so many.
template <typename T>
std::span<const T> first_few(const std::vector<T>& items, size_t most) {
  return {items.data(), std::min(items.size(), most)};
}
// The first of each.
std::vector<std::string> without_repeats(std::vector<std::string> items);

}  // namespace jobhook::report
