#pragma once

#include <string>

#include "lib/doctor/diagnosis.h"
#include "lib/doctor/scratch.h"

namespace jobhook::doctor {

// `file` is daemon.json. Where the running dockerd answers, its word counts.
EngineStatus check_docker(Diagnosis& diagnosis, const Scratch& scratch, const std::string& file);

}  // namespace jobhook::doctor
