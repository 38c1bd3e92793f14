#include "lib/process/stat.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <string_view>

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

constexpr uint64_t kExitingFlag = 0x4;
constexpr uint64_t kForkedNotExecutedFlag = 0x40;
constexpr uint64_t kKernelThreadFlag = 0x200000;

std::vector<std::string> read_strings(pid_t pid, std::string_view file) {
  const std::string text = sys::read_kernel_file(proc_path(pid, file)).value_or("");
  const auto pieces = sys::split(text, std::string_view{"\0", 1});
  return {pieces.begin(), pieces.end()};
}

std::vector<id_t> read_ids(pid_t pid, std::string_view key) {
  const std::string status = read_summary(proc_path(pid, "status"));
  std::vector<id_t> ids;
  for (const std::string_view word : sys::split(sys::keyed_line(status, key).value_or(""))) {
    if (const auto id = sys::to_number<id_t>(word)) ids.push_back(*id);
  }
  return ids;
}

uint64_t signal_set(std::string_view status, std::string_view key) {
  const std::string_view digits = sys::trim(sys::keyed_line(status, key).value_or(""));
  uint64_t set = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), set, 16);
  return set;
}

bool has_any(uint64_t set, std::span<const int> signals) {
  return std::ranges::any_of(signals, [&](int signal) { return ((set >> (signal - 1)) & 1U) != 0; });
}

}  // namespace

bool Stat::is_kernel_thread() const { return (flags & kKernelThreadFlag) != 0; }
bool Stat::is_exiting() const { return (flags & kExitingFlag) != 0; }
bool Stat::has_not_executed() const { return (flags & kForkedNotExecutedFlag) != 0; }
bool Stat::is_being_killed() const {
  return wait_status == SIGKILL || (pending_signals & (1U << (SIGKILL - 1))) != 0;
}

std::optional<Stat> parse_stat(std::string_view text) {
  // A process picks its own name, ')' and newlines included. No later field can hold a ')'.
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (close == std::string_view::npos || open > close) return std::nullopt;
  const auto pid = sys::to_number<pid_t>(text.substr(0, open));
  // Fields are numbered as in proc(5).
  constexpr size_t kFirstField = 3;
  constexpr size_t kLastField = 52;
  // Not sys::split, which allocates: thousands of leftovers wait for this before they are killed.
  std::array<std::string_view, kLastField - kFirstField + 1> fields;
  size_t at = close + 1;
  for (std::string_view& field : fields) {
    while (at < text.size() && text[at] <= ' ') ++at;
    const size_t start = at;
    while (at < text.size() && text[at] > ' ') ++at;
    field = text.substr(start, at - start);
  }
  if (!pid || fields.back().empty()) return std::nullopt;
  const auto number = [&](size_t field) {
    return sys::to_number<uint64_t>(fields[field - kFirstField]).value_or(0);
  };
  const auto integer = [&](size_t field) {
    return sys::to_number<int>(fields[field - kFirstField]).value_or(0);
  };
  return Stat{.pid = *pid,
              .name = std::string{text.substr(open + 1, close - open - 1)},
              .state = fields.front().front(),
              .parent = integer(4),
              .session = integer(6),
              .flags = number(9),
              .user_ticks = number(14) + number(16),
              .system_ticks = number(15) + number(17),
              .own_ticks = number(14) + number(15),
              .page_faults = number(10),
              .threads = number(20),
              .start_time = number(22),
              .virtual_bytes = number(23),
              .resident_pages = number(24),
              .pending_signals = number(31),
              .exit_signal = integer(38),
              .arguments_address = number(48),
              .wait_status = integer(kLastField)};
}

std::optional<Stat> read_stat(pid_t pid) { return parse_stat(read_summary(proc_path(pid, "stat"))); }

std::string read_name(pid_t pid) {
  const std::string line = read_summary(proc_path(pid, "comm"));
  return line.substr(0, line.size() - 1);
}

std::optional<std::chrono::nanoseconds> read_cpu_time(pid_t pid) {
  // What clock_getcpuclockid() gives, at the cost of a system call.
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(pid) << 3U | 2U);
  timespec time{};
  if (::clock_gettime(clock, &time) != 0) return std::nullopt;
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

std::string read_summary(const std::string& path) {
  const sys::Fd fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  auto text = fd ? sys::read_from_start(fd.get()) : std::nullopt;
  if (!text) sys::fail_if_unknown(path);
  return std::move(text).value_or("");
}

std::string proc_path(pid_t pid, std::string_view file) { return fmt::format("/proc/{}/{}", pid, file); }

std::string live_path(const Stat& stat, std::string_view file) {
  if (stat.state == 'Z' && stat.threads > 1) {
    for (const auto& thread : sys::list_directory(proc_path(stat.pid, "task"))) {
      if (thread.name != std::to_string(stat.pid))
        return proc_path(stat.pid, fmt::format("task/{}/{}", thread.name, file));
    }
  }
  return proc_path(stat.pid, file);
}

std::vector<pid_t> all_pids() {
  std::vector<pid_t> pids;
  for (const auto& entry : sys::list_directory("/proc")) {
    if (const auto pid = sys::to_number<pid_t>(entry.name)) pids.push_back(*pid);
  }
  return pids;
}

std::vector<std::string> read_arguments(pid_t pid) { return read_strings(pid, "cmdline"); }
std::vector<std::string> read_command_line(const Stat& stat) {
  // The read needs the lock on its memory map, which it may be holding for as long as a dead mount takes.
  if (stat.state == 'D') return {};
  return split_command_line(sys::read_kernel_file(live_path(stat, "cmdline")).value_or(""));
}

std::vector<std::string> split_command_line(std::string_view text) {
  constexpr size_t kMostAtEachEnd = 1024;
  // A process that rewrites its title pads it with NULs.
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  const size_t count = text.empty() ? 0 : std::ranges::count(text, '\0') + 1;
  std::vector<std::string> arguments;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view argument = text.substr(0, text.find('\0'));
    if (i < kMostAtEachEnd || i + kMostAtEachEnd >= count) arguments.emplace_back(argument);
    text.remove_prefix(std::min(argument.size() + 1, text.size()));
  }
  return arguments;
}

std::vector<std::string> read_environment(pid_t pid) { return read_strings(pid, "environ"); }

std::optional<uid_t> read_uid(pid_t pid) {
  const auto ids = read_ids(pid, "Uid:");
  return ids.empty() ? std::nullopt : std::optional{ids.front()};
}

std::vector<gid_t> read_groups(pid_t pid) { return read_ids(pid, "Groups:"); }

bool is_pending(pid_t pid, std::span<const int> signals) {
  return has_any(signal_set(read_summary(proc_path(pid, "status")), "ShdPnd:"), signals);
}

bool is_deliverable(pid_t pid, std::span<const int> signals) {
  const std::string status = read_summary(proc_path(pid, "status"));
  return has_any(
      (signal_set(status, "ShdPnd:") | signal_set(status, "SigPnd:")) & ~signal_set(status, "SigIgn:"),
      signals);
}

bool is_namespace_init(pid_t pid) {
  const auto numbers = read_ids(pid, "NSpid:");
  return numbers.size() > 1 && numbers.back() == 1;
}

pid_t newest_pid() {
  const std::string text = read_summary("/proc/loadavg");
  return sys::to_number<pid_t>(text.substr(text.rfind(' ') + 1)).value_or(0);
}

}  // namespace jobhook::process
