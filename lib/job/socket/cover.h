#pragma once

#include <optional>
#include <string>

#include "lib/sys/fd.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

// Puts a job's socket at its engine's own address, for this process and those that it starts. They have a
// mount namespace of their own for that, which goes on sharing every other mount with the host's.
class Cover {
 public:
  // Nothing where that can't be done unnoticed. `address` has no link in it. Call `leave_host` afterwards.
  static std::optional<Cover> plan(const std::string& address);
  [[nodiscard]] static bool leave_host();

  // `socket` gets the owner and the permissions of the engine's.
  void put(const std::string& socket);

  // The kernel takes the mount away when a daemon that restarts deletes its socket.
  void add_to(sys::PollSet& set) const;
  void restore();

 private:
  explicit Cover(std::string address) : address_{std::move(address)} {}

  [[nodiscard]] bool is_in_place() const;

  std::string address_;
  std::string socket_;
  std::string point_;    // Of the mount that has the address.
  sys::Fd hosts_;        // That mount as the host has it,
  sys::Fd namespace_;    // and what keeps that there.
  sys::Fd mounts_;       // Signals each change to this process's.
  sys::Fd new_sockets_;  // Only while it is not in place.
};

}  // namespace jobhook::job
