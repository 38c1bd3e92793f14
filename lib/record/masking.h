#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace jobhook::record {

// Whether the name of an option, a variable or a header says that its value is a credential.
bool names_a_secret(std::string_view name);

// The whole command line, with "***" for what looks like a credential. Names and patterns miss some.
std::vector<std::string> masked(const std::vector<std::string>& arguments);

}  // namespace jobhook::record
