#pragma once

#include <string>
#include <vector>

#include "lib/doctor/diagnosis.h"
#include "lib/doctor/scratch.h"

namespace jobhook::doctor {

// `podman` is the program's path. `given_directories`, unless empty, are those of its --hooks-dir.
EngineStatus check_podman(Diagnosis& diagnosis, const Scratch& scratch, const std::string& podman,
                          const std::vector<std::string>& given_directories);

}  // namespace jobhook::doctor
