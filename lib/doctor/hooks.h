#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/doctor/diagnosis.h"

namespace jobhook::doctor {

// Checks jobhook's definitions in the directories that an engine reads, and says how that engine calls it.
EngineStatus check_hooks(Diagnosis& diagnosis, const std::string& name,
                         const std::vector<std::string>& directories);

// Why the program at `path` can't be run, if it can't.
std::optional<std::string> why_not_runnable(const std::string& path);

}  // namespace jobhook::doctor
