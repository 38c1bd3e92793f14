#pragma once

#include <string>

#include "lib/engine/plan.h"

namespace jobhook::engine {

// The plugstack.conf that this node's Slurm reads. Refuses if the node has no slurm.conf of its own.
std::string slurm_plugins_file();

// `program` is jobhook's path, and `version` what `slurmd -V` prints.
Plan install_slurm(const std::string& file, const std::string& program, const std::string& version);
Plan uninstall_slurm(const std::string& file);
std::string slurmd_version();

}  // namespace jobhook::engine
