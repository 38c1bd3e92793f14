#include "lib/sys/poll.h"

#include <unistd.h>

#include <array>
#include <cerrno>

#include "lib/sys/error.h"

namespace jobhook::sys {

bool poll_until(std::span<pollfd> descriptors, Instant deadline) {
  for (;;) {
    const Instant start = now();
    const Duration left = deadline > start ? deadline - start : Duration::zero();
    const timespec timeout{.tv_sec = left / 1s, .tv_nsec = (left % 1s) / 1ns};
    const int ready = ::ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) fail_errno("wait for events");
  }
}

bool poll_until(int fd, short events, Instant deadline) {
  pollfd descriptor{.fd = fd, .events = events};
  return poll_until({&descriptor, 1}, deadline);
}

bool drain(int fd) {
  std::array<char, 1024> buffer{};
  bool had_data = false;
  while (fd >= 0 && ::read(fd, buffer.data(), buffer.size()) > 0) had_data = true;
  return had_data;
}

}  // namespace jobhook::sys
