#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string_view>

// Which processes talk to each other over TCP on this host.
namespace jobhook::process {

// The inodes of the sockets that it has open.
std::set<uint64_t> sockets_of(pid_t pid);

// The inodes of the sockets at the other ends of its connections.
std::set<uint64_t> tcp_peers_of(pid_t pid);
// The same from the text of /proc/net/tcp and tcp6.
std::set<uint64_t> parse_tcp_peers(std::string_view table, const std::set<uint64_t>& sockets);

}  // namespace jobhook::process
