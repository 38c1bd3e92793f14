#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace jobhook::record {

inline constexpr size_t kLongestArgument = 512;
inline constexpr size_t kLongestCommandLine = 2048;
// Stands for whatever is left out.
inline constexpr std::string_view kGap = "…";

// The command line as valid UTF-8, without its middle if it is too long: a compiler's file is at the end.
std::vector<std::string> abridged(const std::vector<std::string>& arguments,
                                  size_t longest = kLongestCommandLine);

}  // namespace jobhook::record
