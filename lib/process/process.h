#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "lib/process/stat.h"
#include "lib/sys/clock.h"
#include "lib/sys/fd.h"
#include "lib/sys/json.h"

namespace jobhook::process {

// Names one process for good, so that it can be stored. A pid alone is soon another's.
struct Identity {
  pid_t pid = 0;
  uint64_t start_time = 0;
  std::string boot_id;
  uint64_t pid_namespace = 0;
  // Start times count in 10 ms ticks. Since Linux 6.9 this number tells apart even processes born in one.
  uint64_t pidfd_inode = 0;

  bool operator==(const Identity&) const = default;
  // Whether `pid` means here what it meant where it was stored.
  [[nodiscard]] bool is_local() const;
};
JOBHOOK_JSON(Identity, pid, start_time, boot_id, pid_namespace, pidfd_inode)

// A process opened as a pidfd: a signal reaches it or nobody.
class Pidfd {
 public:
  // Each gives nothing if the process has been reaped.
  static std::optional<Pidfd> open(pid_t pid);
  static std::optional<Pidfd> open(const Stat& seen);
  static std::optional<Pidfd> open(const Identity& identity);

  [[nodiscard]] pid_t pid() const { return stat_.pid; }
  [[nodiscard]] const Stat& stat() const { return stat_; }  // As it was when opened.
  [[nodiscard]] Identity identity() const;

  // Readable once the process has exited.
  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] bool has_exited() const { return wait_for_exit({}); }
  [[nodiscard]] bool wait_for_exit(sys::Instant deadline) const;
  // The wait status of a process that has exited, if the kernel still has it.
  [[nodiscard]] std::optional<int> wait_status() const;

  // Returns whether the signal was sent.
  bool signal(int number) const;  // NOLINT(*-use-nodiscard): most callers check the outcome later.

 private:
  Pidfd(sys::Fd fd, Stat stat) : fd_{std::move(fd)}, stat_{std::move(stat)} {}

  sys::Fd fd_;
  Stat stat_;
};

// For many processes at once, whose membership the caller proves after opening them.
sys::Fd open_pidfd(pid_t pid);
bool send_signal(const sys::Fd& pidfd, int number);
// Frees the private memory of a process that is being killed, without waiting for it to exit. Returns false
// if it is known to live on. Before Linux 5.15 it frees nothing, and knows nothing.
bool release_memory_if_dying(const sys::Fd& pidfd);

// The wait status of a process that has been reaped, which the kernel keeps since Linux 6.15.
std::optional<int> status_of_reaped(const sys::Fd& pidfd);

bool is_running(const Identity& identity);
Identity own_identity();

// As a shell gives it: 128 plus the signal for a process that was killed.
int exit_code(int wait_status);
// For one that stands in for a command: a shell stops its script at Ctrl-C only if the command has died of
// it.
void die_if_interrupted(int wait_status);

}  // namespace jobhook::process
