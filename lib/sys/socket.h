// One message each way, over a socket in a private directory.
#pragma once

#include "lib/sys/clock.h"
#include "lib/sys/dir.h"

namespace jobhook::sys {

// Empty if the name is taken. The name appears only once it can be connected to.
Fd listen_at(const Dir& dir, const std::string& name);
// Each is empty if there is nobody to talk to. Neither waits.
Fd accept_client(const Fd& listener);
Fd connect_to(const Dir& dir, const std::string& name);

// Returns whether all of it was sent in time.
bool send_message(const Fd& socket, std::string_view message, Instant deadline);
// Empty unless all of it came in time.
std::string receive_message(const Fd& socket, Instant deadline);

}  // namespace jobhook::sys
