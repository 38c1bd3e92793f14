#pragma once

#include "lib/doctor/diagnosis.h"

namespace jobhook::doctor {

// Paths are absolute, or empty for the defaults.
struct Question {
  std::string config;
  std::string records;
  std::vector<std::string> hook_directories;  // What podman is given by --hooks-dir.
  bool is_for_another_user = false;           // The environment is then root's, and no guide.
};

// Runs every check, whichever of them fail. It starts processes, and leaves none.
Diagnosis examine(const Question& question);

}  // namespace jobhook::doctor
