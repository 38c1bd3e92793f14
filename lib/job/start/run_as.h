#pragma once

#include <optional>
#include <string>

#include "lib/sys/user.h"

// `sudo jobhook run --run-as USER`: the job is root's, and its command is the user's.
namespace jobhook::job {

// Takes on the user's groups, and gives the environment the user's name and home where sudo has put root's.
// Nothing if that is this user already.
std::optional<sys::Account> prepare_to_run_as(const std::string& name);

}  // namespace jobhook::job
