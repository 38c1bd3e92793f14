#pragma once

#include <string>

#include "lib/doctor/diagnosis.h"

// What the engines that run jobhook-runtime have in common.
namespace jobhook::doctor {

// `program` is what the engine starts its containers with, by `file`. `remedy` is how to install it again.
EngineStatus check_wrapper(Diagnosis& diagnosis, const std::string& name, const std::string& file,
                           const std::string& program, const std::string& remedy);

// `file` is the one that `install` is to change; `is_usual` if it needs no --file for that.
std::string install_remedy(const std::string& name, const std::string& file, bool is_usual = true);

}  // namespace jobhook::doctor
