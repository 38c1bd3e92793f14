#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What /proc says about a process. Each reader gives nothing if the process is gone or hidden.
namespace jobhook::process {

struct Stat {
  pid_t pid = 0;
  std::string name;
  char state = '?';
  pid_t parent = 0;
  pid_t session = 0;
  uint64_t flags = 0;
  // In clock ticks, with those of the children that it has reaped.
  uint64_t user_ticks = 0;
  uint64_t system_ticks = 0;
  uint64_t own_ticks = 0;  // Both, without the children's.
  uint64_t page_faults = 0;
  uint64_t threads = 0;
  uint64_t start_time = 0;
  uint64_t virtual_bytes = 0;
  uint64_t resident_pages = 0;
  uint64_t pending_signals = 0;
  int exit_signal = 0;
  // These read 0 without the right to trace the process.
  uint64_t arguments_address = 0;  // It moves when the process runs another program.
  int wait_status = 0;

  // A process whose first thread has exited looks like a zombie while the others run on.
  [[nodiscard]] bool is_dead() const { return (state == 'Z' || state == 'X') && threads <= 1; }
  [[nodiscard]] bool is_kernel_thread() const;
  [[nodiscard]] bool is_exiting() const;
  // A first thread that has exited leaves its flag set, while the others run on.
  [[nodiscard]] bool is_dead_or_exiting() const { return is_dead() || (is_exiting() && threads <= 1); }
  [[nodiscard]] bool is_being_killed() const;
  // Whether it still runs the program of the process that forked it.
  [[nodiscard]] bool has_not_executed() const;
  // /proc also answers for the ids of a process's other threads.
  [[nodiscard]] bool is_thread() const { return exit_signal == -1; }
};

std::optional<Stat> parse_stat(std::string_view text);
// This read, like that of `status`, `cmdline` or `smaps`, keeps the process's memory from being freed until
// it is over.
std::optional<Stat> read_stat(pid_t pid);
// These two never delay that. The time is that of all its threads, and stands still unless it has run.
std::string read_name(pid_t pid);
std::optional<std::chrono::nanoseconds> read_cpu_time(pid_t pid);

// For a file that the kernel makes in one piece, such as `stat`, `status` or `io`, so that a short read has
// it all. Empty if the process is gone or hidden.
std::string read_summary(const std::string& path);

std::string proc_path(pid_t pid, std::string_view file);
// The same through a thread that still runs, since a dead first thread shows no memory or namespaces.
std::string live_path(const Stat& stat, std::string_view file);

std::vector<pid_t> all_pids();
std::vector<std::string> read_arguments(pid_t pid);
// The same with empty arguments kept, for a record. Of very many, those in the middle are left out.
std::vector<std::string> read_command_line(const Stat& stat);
std::vector<std::string> split_command_line(std::string_view text);
std::vector<std::string> read_environment(pid_t pid);
// Ids are as this user namespace sees them.
std::optional<uid_t> read_uid(pid_t pid);
std::vector<gid_t> read_groups(pid_t pid);

// Whether one of the signals has been sent to the process as a whole, and not taken yet.
bool is_pending(pid_t pid, std::span<const int> signals);
// The same for a signal that it does not ignore, also one for its first thread alone.
bool is_deliverable(pid_t pid, std::span<const int> signals);

// Whether it is the first process of a pid namespace beneath this one.
bool is_namespace_init(pid_t pid);

// The pid that the kernel handed out last.
pid_t newest_pid();

}  // namespace jobhook::process
