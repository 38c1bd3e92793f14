// Unix sockets. None of the descriptors blocks.
#pragma once

#include <sys/socket.h>

#include <utility>
#include <vector>

#include "lib/sys/clock.h"
#include "lib/sys/dir.h"
#include "lib/sys/user.h"

namespace jobhook::sys {

// Empty if the name is taken. The name appears only once it can be connected to.
Fd listen_at(const Dir& dir, const std::string& name);
// Each is empty if there is nobody to talk to. Neither waits.
Fd accept_client(const Fd& listener);
Fd connect_to(const Dir& dir, const std::string& name);

// At a path that only `owner` can connect to.
Fd listen_privately(const std::string& path, uid_t owner);
// Empty, with errno, if it fails. It waits while the listener's queue is full.
Fd connect_to(const std::string& path);
std::pair<Fd, Fd> socket_pair(int type = SOCK_STREAM);

// The process that made the socket at the other end, as it was then. Its account has no name.
struct Peer {
  pid_t pid = 0;
  Account account;
};
Peer peer_of(const Fd& socket);

// Each returns whether all of it was sent in time. A message is for `receive_message`.
bool send_all(const Fd& socket, std::string_view bytes, Instant deadline);
bool send_message(const Fd& socket, std::string_view message, Instant deadline);
// Empty unless all of it came in time.
std::string receive_message(const Fd& socket, Instant deadline);

// One byte goes with them, and there can be at most 253. None are received if none come in time.
bool send_descriptors(const Fd& socket, const std::vector<int>& descriptors, Instant deadline);
std::vector<Fd> receive_descriptors(const Fd& socket, Instant deadline);

}  // namespace jobhook::sys
