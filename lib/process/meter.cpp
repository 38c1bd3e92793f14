#include "lib/process/meter.h"

#include <fmt/format.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

uint64_t kibibytes(std::string_view text, std::string_view key) {
  return sys::keyed_number(text, key).value_or(0) * 1024;
}

}  // namespace

uint64_t page_size() { return ::sysconf(_SC_PAGESIZE); }

double seconds_of_ticks(uint64_t ticks) {
  return static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

sys::WallTime start_of(const Stat& stat) {
  timespec boot{};
  ::clock_gettime(CLOCK_BOOTTIME, &boot);
  const std::chrono::duration<double> since_boot{seconds_of_ticks(stat.start_time)};
  return sys::wall_time() - std::chrono::seconds{boot.tv_sec} - std::chrono::nanoseconds{boot.tv_nsec} +
         std::chrono::round<sys::Duration>(since_boot);
}

std::optional<Io> read_io(pid_t pid, std::string_view file) {
  const std::string text = read_summary(proc_path(pid, file));
  const auto read = sys::keyed_number(text, "rchar:");
  const auto written = sys::keyed_number(text, "wchar:");
  if (!read || !written) return std::nullopt;
  return Io{*read, *written};
}

Resident read_resident(const Stat& stat) {
  const std::string text = read_summary(live_path(stat, "status"));
  return {{.anonymous = kibibytes(text, "RssAnon:"),
           .shared = kibibytes(text, "RssShmem:"),
           .file = kibibytes(text, "RssFile:"),
           .swap = kibibytes(text, "VmSwap:")},
          kibibytes(text, "VmHWM:"),
          kibibytes(text, "VmPeak:")};
}

std::optional<uint64_t> read_bytes_ever_freed() {
  const auto pages = sys::keyed_number(sys::read_kernel_file("/proc/vmstat").value_or(""), "pglazyfree");
  return pages ? std::optional{*pages * page_size()} : std::nullopt;
}

bool shares_address_space(pid_t pid, pid_t other) {
  if (const long order = ::syscall(SYS_kcmp, pid, other, KCMP_VM, 0, 0); order >= 0) return order == 0;
  // Containers' seccomp filters refuse that call. A true fork starts without its parent's file pages.
  const Resident one = read_resident({.pid = pid});
  const Resident two = read_resident({.pid = other});
  return one.anonymous == two.anonymous && one.file == two.file && one.virtual_peak == two.virtual_peak;
}

std::optional<Pages> read_proportional(const Stat& stat, const std::set<SharedObject>& counted_apart) {
  const std::string text = read_summary(live_path(stat, "smaps_rollup"));
  if (!sys::keyed_line(text, "Pss_Anon:")) return std::nullopt;
  Pages memory{.anonymous = kibibytes(text, "Pss_Anon:"),
               .shared = kibibytes(text, "Pss_Shmem:"),
               .file = kibibytes(text, "Pss_File:"),
               .swap = kibibytes(text, "SwapPss:")};
  memory.freed = std::min(memory.anonymous, kibibytes(text, "LazyFree:"));
  memory.anonymous -= memory.freed;
  if (!counted_apart.empty() && memory.shared > 0) {
    const std::string smaps = sys::read_kernel_file(live_path(stat, "smaps")).value_or("");
    // It may have unmapped some in between, which would then count twice.
    memory.shared =
        std::min(memory.shared, kibibytes(read_summary(live_path(stat, "smaps_rollup")), "Pss_Shmem:"));
    memory.shared -= std::min(memory.shared, mapped_from(smaps, counted_apart));
  }
  return memory;
}

}  // namespace jobhook::process
