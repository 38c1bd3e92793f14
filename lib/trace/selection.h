#pragma once

#include <string>
#include <vector>

namespace jobhook::trace {

// Those of `offered` that the words name, sorted. A word is a set, or system:name with wildcards; the system
// may be left out. Refuses one that names nothing, as not being `among`.
std::vector<std::string> select_events(const std::vector<std::string>& words,
                                       const std::vector<std::string>& offered,
                                       const std::string& among = "the events on offer");

}  // namespace jobhook::trace
