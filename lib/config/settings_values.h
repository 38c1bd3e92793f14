#pragma once

#include "lib/config/settings.h"

// The values of settings, as people write them. Each parser refuses a bad one with a message that starts
// with `subject`: the file and the key.
namespace jobhook::config::values {

using Subject = const std::string&;

// So that "Grid Engine", "grid_engine" and "gridengine" are one word.
std::string letters(std::string_view word);

// A string or a number, as text.
std::string scalar(const Json& value, Subject subject);
// A list, or one string with commas or blanks. `choices` are separated by blanks.
std::vector<std::string> words(const Json& value, Subject subject, std::string_view choices);
bool flag(const Json& value, Subject subject);
CommandDetail command_detail(const Json& value, Subject subject);
std::string absolute_path(const Json& value, Subject subject);
// A slice's name, or a path from the top of the hierarchy.
std::string cgroup_name(const Json& value, Subject subject);
GidRange gid_range(const Json& value, Subject subject);
std::chrono::milliseconds retention(const Json& value, Subject subject);
std::string trace_backend(const Json& value, Subject subject);
uint64_t trace_size(const Json& value, Subject subject);
Keys default_keys(const Json& value, Subject subject);
Keys limit_keys(const Json& value, Subject subject);

}  // namespace jobhook::config::values
