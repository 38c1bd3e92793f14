#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/process/stat.h"

namespace jobhook::process {

// What a process is, where its command line does not say: "pytest worker gw1".
std::optional<std::string> role_of(const Stat& stat, const std::vector<std::string>& arguments);

}  // namespace jobhook::process
