#pragma once

#include "lib/doctor/diagnosis.h"

namespace jobhook::doctor {

// As job::Context::load, but a file with a mistake is a finding, and is left out. So is a record directory
// that can't be written.
job::Context check_settings(Diagnosis& diagnosis, const std::string& config, const std::string& records);

}  // namespace jobhook::doctor
