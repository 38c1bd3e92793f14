#pragma once

#include <string>

#include "lib/sys/user.h"

// Where each engine keeps the file that `install` changes.
namespace jobhook::engine {

// The user's ~/.config, as engines find it; empty for root.
std::string config_home(const sys::User& user);

std::string containerd_file(const std::string& config_home);
std::string docker_file(const std::string& config_home);
std::string docker_unit_file(const std::string& config_home);
std::string crio_file(const std::string& config_home);

}  // namespace jobhook::engine
