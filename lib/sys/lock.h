#pragma once

#include <string>

#include "lib/sys/clock.h"
#include "lib/sys/dir.h"

namespace jobhook::sys {

// An exclusive flock, held until destruction. The file is never unlinked, so all lock the same one.
class Lock {
 public:
  Lock(const Dir& dir, const std::string& name, Duration patience);

 private:
  Fd fd_;
};

// A duty that at most one process holds, and that the kernel vacates when the holder dies.
// It is a FIFO, so others can also wake the holder, and sleep until it lets go.
class Post {
 public:
  static void create(const Dir& dir, const std::string& name);
  // Nothing if the post is held or no longer exists.
  static std::optional<Post> take(const Dir& dir, const std::string& name);
  static bool is_held(const Dir& dir, const std::string& name);
  // Returns whether there was a holder to wake.
  static bool ring(const Dir& dir, const std::string& name);
  static bool wait_vacant(const Dir& dir, const std::string& name, Instant deadline);

  // Readable once someone has rung.
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  explicit Post(Fd fd) : fd_{std::move(fd)} {}

  Fd fd_;
};

}  // namespace jobhook::sys
