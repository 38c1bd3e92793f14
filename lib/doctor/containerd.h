#pragma once

#include <string>

#include "lib/doctor/diagnosis.h"
#include "lib/doctor/scratch.h"
#include "lib/engine/plan.h"

namespace jobhook::doctor {

// `file` is the main configuration file.
EngineStatus check_containerd(Diagnosis& diagnosis, const Scratch& scratch, const std::string& file);

// Carries out an install, and has containerd say whether it takes effect. If not, undoes it and refuses.
// Adds a warning to the plan where there is no containerd that can tell.
void carry_out_confirmed(engine::Plan& plan, const std::string& file, const Scratch& scratch);

}  // namespace jobhook::doctor
