#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace jobhook::record {

// Whether the process can see a file at this path, which may be relative to its working directory.
using IsFile = std::function<bool(std::string_view path)>;

// What is known to be harmless of a command line: the program, the names of options, files, short numbers and
// sizes, and a well-known tool's subject. The rest becomes "…", also in a shell's script and in a title.
std::vector<std::string> harmless_part(const std::vector<std::string>& arguments, const IsFile& is_file);

// A process that sets its title may put the start of that in its name too, so this gives only the first word.
std::string harmless_name(std::string_view name);

}  // namespace jobhook::record
