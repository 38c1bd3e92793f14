#pragma once

#include "lib/sys/clock.h"

namespace jobhook::process {

// Where the conmon above this hook will write the exit code of the container `id`, if there is one.
std::optional<std::string> conmon_exit_file(const std::string& id);

// The file appears a moment after the exit, and with --rm goes again soon after.
std::optional<int> await_exit_file(const std::string& path, sys::Instant deadline);

}  // namespace jobhook::process
