#include "lib/process/connections.h"

#include <map>
#include <string>
#include <utility>

#include "lib/process/stat.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

// An IPv6 socket, such as Java's, shows an IPv4 address in its last digits.
std::string_view ipv4_form(std::string_view address) {
  constexpr std::string_view kMapped = "0000000000000000FFFF0000";
  return address.substr(address.starts_with(kMapped) ? kMapped.size() : 0);
}

}  // namespace

std::set<uint64_t> sockets_of(pid_t pid) {
  constexpr std::string_view kPrefix = "socket:[";
  std::set<uint64_t> sockets;
  for (const sys::DirectoryEntry& entry : sys::list_directory(proc_path(pid, "fd"))) {
    const std::string link = sys::read_link(proc_path(pid, "fd/" + entry.name));
    if (!link.starts_with(kPrefix)) continue;
    if (const auto inode =
            sys::to_number<uint64_t>(link.substr(kPrefix.size(), link.size() - kPrefix.size() - 1)))
      sockets.insert(*inode);
  }
  return sockets;
}

std::set<uint64_t> tcp_peers_of(pid_t pid) {
  const std::set<uint64_t> sockets = sockets_of(pid);
  if (sockets.empty()) return {};
  return parse_tcp_peers(sys::read_kernel_file(proc_path(pid, "net/tcp")).value_or("") +
                             sys::read_kernel_file(proc_path(pid, "net/tcp6")).value_or(""),
                         sockets);
}

std::set<uint64_t> parse_tcp_peers(std::string_view table, const std::set<uint64_t>& sockets) {
  constexpr size_t kInodeField = 9;
  std::map<std::pair<std::string_view, std::string_view>, uint64_t> by_ends;
  for (const std::string_view line : sys::split(table, "\n")) {
    const auto fields = sys::split(line);  // SLOT LOCAL REMOTE ...
    const auto inode =
        fields.size() > kInodeField ? sys::to_number<uint64_t>(fields[kInodeField]) : std::nullopt;
    if (inode > 0U) by_ends[{ipv4_form(fields[1]), ipv4_form(fields[2])}] = *inode;
  }
  std::set<uint64_t> peers;
  for (const auto& [ends, inode] : by_ends) {
    const auto peer = sockets.contains(inode) ? by_ends.find({ends.second, ends.first}) : by_ends.end();
    if (peer != by_ends.end()) peers.insert(peer->second);
  }
  return peers;
}

}  // namespace jobhook::process
