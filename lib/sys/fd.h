#pragma once

#include <unistd.h>

#include <utility>

namespace jobhook::sys {

// Owns a file descriptor. It is empty when made from a failed call's -1.
class Fd {
 public:
  Fd() = default;
  explicit Fd(long fd) : fd_{static_cast<int>(fd)} {}
  Fd(Fd&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Fd& operator=(Fd&& other) noexcept {
    Fd taken{std::move(other)};
    std::swap(fd_, taken.fd_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() {
    if (fd_ >= 0) ::close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

}  // namespace jobhook::sys
