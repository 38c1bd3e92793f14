#pragma once

#include <string>
#include <string_view>

namespace jobhook::config {

// JSON as people edit it, made strict: a byte order mark, comments, no-break spaces and the comma after a
// last member all become blanks. Every other byte keeps its line and column, for the parser's messages.
std::string strict_json(std::string_view edited, std::string_view file);

}  // namespace jobhook::config
