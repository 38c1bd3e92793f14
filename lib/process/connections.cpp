#include "lib/process/connections.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "lib/process/stat.h"
#include "lib/sys/fd.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

// An IPv6 socket, such as Java's, shows an IPv4 address in its last digits.
std::string_view ipv4_form(std::string_view address) {
  constexpr std::string_view kMapped = "0000000000000000FFFF0000";
  return address.substr(address.starts_with(kMapped) ? kMapped.size() : 0);
}

std::string tcp_table_of(pid_t pid) {
  return sys::read_kernel_file(proc_path(pid, "net/tcp")).value_or("") +
         sys::read_kernel_file(proc_path(pid, "net/tcp6")).value_or("");
}

// A row of the kernel's table. It points into the table's text.
struct TcpSocket {
  std::string_view local;  // ADDRESS:PORT
  std::string_view remote;
  std::string_view state;
  uint64_t inode = 0;  // 0 if no process has it open.

  [[nodiscard]] std::string_view port() const { return local.substr(local.rfind(':') + 1); }
  [[nodiscard]] bool is_established() const { return state == "01"; }
  [[nodiscard]] bool is_listening() const { return state == "0A"; }
};

std::vector<TcpSocket> parse_tcp_table(std::string_view table) {
  constexpr size_t kInodeField = 9;
  std::vector<TcpSocket> rows;
  for (const std::string_view line : sys::split(table, "\n")) {
    const auto fields = sys::split(line);  // SLOT LOCAL REMOTE STATE ...
    if (fields.size() <= kInodeField) continue;
    if (const auto inode = sys::to_number<uint64_t>(fields[kInodeField]))
      rows.push_back({ipv4_form(fields[1]), ipv4_form(fields[2]), fields[3], *inode});
  }
  return rows;
}

template <typename Value>
Value value_at(std::string_view bytes) {
  Value value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

// Takes a netlink message or attribute of this size off the front, and returns what follows its head.
std::string_view take_payload(std::string_view& bytes, size_t size, size_t head) {
  const std::string_view whole = bytes.substr(0, std::max(size, head));
  bytes.remove_prefix(std::min<size_t>(NLMSG_ALIGN(whole.size()), bytes.size()));
  return whole.substr(std::min(head, whole.size()));
}

// The peers of the Unix sockets that are in this state and at one of the paths. Nothing if that can't be
// known.
std::optional<std::set<uint64_t>> unix_peers(int state, const std::vector<std::string>& paths) {
  const sys::Fd kernel{::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)};
  const struct {
    nlmsghdr head;
    unix_diag_req body;
  } request{{.nlmsg_len = sizeof request,
             .nlmsg_type = SOCK_DIAG_BY_FAMILY,
             .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
            {.sdiag_family = AF_UNIX,
             .udiag_states = 1U << state,
             .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER}};
  if (::send(kernel.get(), &request, sizeof request, 0) < 0) return std::nullopt;
  std::map<std::string, std::set<uint64_t>> by_name;
  std::string buffer(size_t{32} << 10, '\0');
  for (std::string_view rest;;) {
    if (rest.empty())
      rest = std::string_view{buffer}.substr(
          0, std::max<ssize_t>(::recv(kernel.get(), buffer.data(), buffer.size(), 0), 0));
    const auto head = value_at<nlmsghdr>(rest);
    if (head.nlmsg_type == NLMSG_DONE && value_at<int>(rest.substr(NLMSG_HDRLEN)) == 0) break;
    if (head.nlmsg_type != SOCK_DIAG_BY_FAMILY) return std::nullopt;
    std::map<int, std::string_view> attributes;
    for (auto each = take_payload(rest, head.nlmsg_len, NLMSG_SPACE(sizeof(unix_diag_msg))); !each.empty();) {
      const auto attribute = value_at<rtattr>(each);
      attributes[attribute.rta_type] = take_payload(each, attribute.rta_len, sizeof attribute);
    }
    if (const std::string_view name = attributes[UNIX_DIAG_NAME]; name.starts_with('/'))
      by_name[std::string{name.substr(0, name.find('\0'))}].insert(
          attributes.contains(UNIX_DIAG_PEER) ? value_at<uint32_t>(attributes[UNIX_DIAG_PEER]) : 0);
  }
  std::set<uint64_t> peers;
  for (auto& [name, its_peers] : by_name) {
    // Only a likely one is looked up, since any other may be on a file system that hangs.
    if (std::ranges::count(paths, sys::base_name(name), sys::base_name) > 0 &&
        sys::has(paths, sys::real_path(name)))
      peers.merge(its_peers);
  }
  return peers;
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
  return parse_tcp_peers(tcp_table_of(pid), sockets);
}

bool has_tcp_clients(pid_t pid) {
  const std::string table = tcp_table_of(pid);
  const std::vector<TcpSocket> rows = parse_tcp_table(table);
  std::set<std::string_view> open_ports;
  for (const TcpSocket& row : rows) {
    if (row.is_listening()) open_ports.insert(row.port());
  }
  return std::ranges::any_of(
      rows, [&](const TcpSocket& row) { return row.is_established() && open_ports.contains(row.port()); });
}

std::set<uint64_t> clients_of(const std::vector<std::string>& paths) {
  if (std::ranges::none_of(paths, sys::exists)) return {};
  return unix_peers(TCP_ESTABLISHED, paths).value_or(std::set<uint64_t>{});
}

bool has_listener(const std::string& path) { return unix_peers(TCP_LISTEN, {path}) != std::set<uint64_t>{}; }

std::set<uint64_t> parse_tcp_peers(std::string_view table, const std::set<uint64_t>& sockets) {
  std::map<std::pair<std::string_view, std::string_view>, uint64_t> by_ends;
  for (const TcpSocket& row : parse_tcp_table(table)) {
    if (row.inode > 0) by_ends[{row.local, row.remote}] = row.inode;
  }
  std::set<uint64_t> peers;
  for (const auto& [ends, inode] : by_ends) {
    const auto peer = sockets.contains(inode) ? by_ends.find({ends.second, ends.first}) : by_ends.end();
    if (peer != by_ends.end()) peers.insert(peer->second);
  }
  return peers;
}

}  // namespace jobhook::process
