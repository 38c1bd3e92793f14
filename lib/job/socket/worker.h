#pragma once

#include <optional>
#include <string>

#include "lib/sys/fd.h"
#include "lib/sys/user.h"

namespace jobhook::job {

// Takes on the rights of a client, if that is not the job's user, and serves the connections that come
// through `channel`. For each question it sends a socket back. It exits once the channel and all of them have
// ended.
[[noreturn]] void become_worker(const sys::Fd& channel, const std::string& engine,
                                const std::optional<sys::Account>& client);

}  // namespace jobhook::job
