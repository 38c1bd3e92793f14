#pragma once

#include <string>

namespace jobhook::job {

// For a container of root's that names a job. If a plain user runs a command in a job of that name, it was
// meant for that one, which it can't join. That job is told, by a process of its own user's.
void tell_other_users(const std::string& job, const std::string& id, const std::string& name);

}  // namespace jobhook::job
