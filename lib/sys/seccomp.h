#pragma once

namespace jobhook::sys {

// Confines this process and its children, for good, to the system calls that hooks and watchers need.
// Any other fails with ENOSYS. No program can be run afterwards.
void confine();

}  // namespace jobhook::sys
