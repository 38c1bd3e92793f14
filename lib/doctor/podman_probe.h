#pragma once

#include <optional>

#include "lib/doctor/scratch.h"

// Questions that podman answers itself: builds differ in where they look and what they pass on.
// `podman` is the program's path. Each throws if podman fails.
namespace jobhook::doctor {

// The directories that it reads with no --hooks-dir. Nothing for a client whose containers run elsewhere.
std::optional<std::vector<std::string>> ask_hook_directories(const std::string& podman,
                                                             const Scratch& scratch);

// Creates a container from an empty image, in a store of its own, and never starts it.
bool passes_image_annotations(const std::string& podman, const Scratch& scratch);

}  // namespace jobhook::doctor
