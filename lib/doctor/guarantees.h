#pragma once

#include "lib/doctor/diagnosis.h"
#include "lib/doctor/scratch.h"

namespace jobhook::doctor {

// Runs trial jobs, and says what they show.
void check_guarantees(Diagnosis& diagnosis, const Scratch& scratch);

}  // namespace jobhook::doctor
