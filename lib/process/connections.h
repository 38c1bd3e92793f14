#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// Which processes talk to each other on this host.
namespace jobhook::process {

// The inodes of the sockets that it has open.
std::set<uint64_t> sockets_of(pid_t pid);

// The inodes of the sockets at the other ends of its connections.
std::set<uint64_t> tcp_peers_of(pid_t pid);

// The same from the text of /proc/net/tcp and tcp6.
std::set<uint64_t> parse_tcp_peers(std::string_view table, const std::set<uint64_t>& sockets);

// Whether anyone is connected to a TCP port of the process's network namespace.
bool has_tcp_clients(pid_t pid);

// Unix sockets are seen only in this network namespace, and their paths must have no link in them.
// The inodes of the clients' ends of the connections to these sockets.
std::set<uint64_t> clients_of(const std::vector<std::string>& paths);
// Also true if the kernel does not tell.
bool has_listener(const std::string& path);

}  // namespace jobhook::process
