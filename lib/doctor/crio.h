#pragma once

#include <string>

#include "lib/doctor/diagnosis.h"
#include "lib/doctor/scratch.h"

namespace jobhook::doctor {

// `file` is jobhook's drop-in, which may not be there.
EngineStatus check_crio(Diagnosis& diagnosis, const Scratch& scratch, const std::string& file);

}  // namespace jobhook::doctor
