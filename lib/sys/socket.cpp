#include "lib/sys/socket.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/poll.h"

namespace jobhook::sys {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

Fd stream_socket() { return Fd{::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0)}; }

// Returns whether `call`, which is bind or connect, has worked.
template <typename Call>
bool call_with_address(Call call, const Fd& socket, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return socket && call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

// An address has room for 107 bytes, which the directory's own path may exceed.
std::string short_path(const Dir& dir, const std::string& name) {
  return fmt::format("/proc/self/fd/{}/{}", dir.fd(), name);
}

struct DescriptorMessage {
  static constexpr size_t kMost = 253;
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMost * sizeof(int))> control{};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

Fd listen_at(const Dir& dir, const std::string& name) {
  if (dir.has(name)) return {};
  Fd socket = stream_socket();
  const std::string draft = "." + random_id(12);
  if (!call_with_address(::bind, socket, short_path(dir, draft)) || ::listen(socket.get(), SOMAXCONN) != 0)
    fail_errno("listen at {}", dir.path(name));
  if (::renameat2(dir.fd(), draft.c_str(), dir.fd(), name.c_str(), RENAME_NOREPLACE) == 0) return socket;
  if (errno != EEXIST) fail_errno("listen at {}", dir.path(name));
  dir.remove(draft);
  return {};
}

Fd accept_client(const Fd& listener) { return Fd{::accept4(listener.get(), nullptr, nullptr, kSocketFlags)}; }

Fd connect_to(const Dir& dir, const std::string& name) {
  Fd socket = stream_socket();
  return call_with_address(::connect, socket, short_path(dir, name)) ? std::move(socket) : Fd{};
}

Fd listen_privately(const std::string& path, uid_t owner) {
  Fd socket = stream_socket();
  // The file gets the socket's mode, so it is never open to others.
  if (::fchmod(socket.get(), S_IRUSR | S_IWUSR) != 0 || !call_with_address(::bind, socket, path) ||
      (owner != ::geteuid() && ::lchown(path.c_str(), owner, static_cast<gid_t>(-1)) != 0) ||
      ::listen(socket.get(), SOMAXCONN) != 0)
    fail_errno("listen at {}", path);
  return socket;
}

Fd connect_to(const std::string& path) {
  Fd socket = stream_socket();
  int cause = 0;
  wait_until(now() + 60s, [&] {
    cause = call_with_address(::connect, socket, path) ? 0 : errno;
    return cause != EAGAIN;
  });
  if (cause != 0) socket = {};
  errno = cause;
  return socket;
}

std::pair<Fd, Fd> socket_pair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | kSocketFlags, 0, ends.data()) != 0) fail_errno("make a socket");
  return {Fd{ends[0]}, Fd{ends[1]}};
}

Peer peer_of(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
    fail_errno("ask who has a socket");
  size = 0;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) groups.clear();
  return {peer.pid, {.uid = peer.uid, .gid = peer.gid, .groups = std::move(groups)}};
}

bool send_descriptors(const Fd& socket, const std::vector<int>& descriptors, Instant deadline) {
  if (descriptors.size() > DescriptorMessage::kMost) return false;
  const size_t size = descriptors.size() * sizeof(int);
  DescriptorMessage message;
  const cmsghdr rights{.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(message.control.data(), &rights, sizeof rights);
  std::memcpy(&message.control[CMSG_LEN(0)], descriptors.data(), size);
  message.header.msg_controllen = CMSG_SPACE(size);
  while (::sendmsg(socket.get(), &message.header, MSG_NOSIGNAL) < 0) {
    if (errno != EAGAIN || !poll_until(socket.get(), POLLOUT, deadline)) return false;
  }
  return true;
}

std::vector<Fd> receive_descriptors(const Fd& socket, Instant deadline) {
  DescriptorMessage message;
  std::vector<Fd> descriptors;
  if (!poll_until(socket.get(), POLLIN, deadline) ||
      ::recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC) <= 0)
    return descriptors;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  for (size_t at = CMSG_LEN(0); rights != nullptr && at < rights->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, &message.control.at(at), sizeof fd);
    descriptors.emplace_back(fd);
  }
  // One for which there was no room must not pass for the end.
  if (descriptors.empty()) descriptors.emplace_back();
  return descriptors;
}

bool send_message(const Fd& socket, std::string_view message, Instant deadline) {
  return send_all(socket, std::string{message} + '\0', deadline);
}

bool send_all(const Fd& socket, std::string_view bytes, Instant deadline) {
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t sent = ::send(socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && (errno != EAGAIN || !poll_until(socket.get(), POLLOUT, deadline))) return false;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

std::string receive_message(const Fd& socket, Instant deadline) {
  std::string message;
  while (!message.ends_with('\0')) {
    std::array<char, 4096> chunk{};
    const bool is_ready = message.size() < kLargestFile && poll_until(socket.get(), POLLIN, deadline);
    const ssize_t count = is_ready ? ::read(socket.get(), chunk.data(), chunk.size()) : 0;
    if (count <= 0) return {};
    message.append(chunk.data(), count);
  }
  message.pop_back();
  return message;
}

}  // namespace jobhook::sys
