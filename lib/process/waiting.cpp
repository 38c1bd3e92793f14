#include "lib/process/waiting.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "lib/process/suspension.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

// The number of the call that it is in, and the arguments. Only one who may attach to the process can read
// them.
std::vector<uint64_t> current_call(const Stat& stat) {
  const std::string text = read_summary(live_path(stat, "syscall"));
  std::vector<uint64_t> numbers;
  for (std::string_view field : sys::split(text)) {
    const bool is_hex = field.starts_with("0x");
    field.remove_prefix(is_hex ? 2 : 0);
    if (std::from_chars(field.data(), field.data() + field.size(), numbers.emplace_back(), is_hex ? 16 : 10)
            .ec != std::errc{})
      return {};
  }
  return numbers;
}

// The file of the descriptor that it is blocked on.
std::string blocking_file(const Stat& stat) {
  constexpr size_t kLongestPath = 256;
  constexpr auto kCalls = std::to_array<uint64_t>({SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev,
                                                   SYS_pwrite64, SYS_flock, SYS_fcntl, SYS_fsync});
  const std::vector<uint64_t> call = current_call(stat);
  if (call.size() < 2 || !sys::has(kCalls, call[0])) return "";
  const auto fd = static_cast<int>(call[1]);
  return sys::valid_utf8(sys::read_link(live_path(stat, "fd/" + std::to_string(fd))).substr(0, kLongestPath));
}

}  // namespace

Wait meaning_of_wait(std::string_view function) {
  using enum sys::WaitKind;
  struct Meaning {
    std::string_view parts;  // Of the functions' names, which change between kernels.
    const char* text;
    sys::WaitKind kind = sys::WaitKind::kOther;
    bool is_for_peer = false;
  };
  constexpr auto kMeanings = std::to_array<Meaning>({
      {"wait_for_partner fifo_open", "the other end of a FIFO", kOther, true},
      {"pipe_", "a pipe", kOther, true},
      {"do_wait kernel_wait", "a child", kChild},
      {"futex", "another thread or a lock"},
      {"locks_ flock setlk", "a file lock", kOther, true},
      {"nanosleep", "a timer", kTimer},
      {"sigsuspend sigtimedwait pause", "a signal"},
      {"poll select", "input or a timer"},
      {"accept", "a connection", kOther, true},
      {"unix_ sk_wait skb_wait sk_stream inet_ tcp_", "a socket", kOther, true},
      {"tty", "a terminal"},
      {"wait_woken", "a socket or a terminal", kOther, true},
      {"rpc_ nfs request_wait_answer", "a file server", kFileServer},
      {"io_schedule folio_wait page_bit", "the disk"},
      {"refrigerator freezer", "being unpaused"},
  });
  for (const Meaning& meaning : kMeanings) {
    if (std::ranges::any_of(sys::split(meaning.parts),
                            [&](std::string_view part) { return sys::contains(function, part); }))
      return {meaning.text, meaning.kind, meaning.is_for_peer};
  }
  return {std::string{function}};
}

bool waits_for_peer(const Stat& stat) {
  if (const auto wait = waiting_on(stat, false); wait && wait->is_for_peer) return true;
  const std::vector<uint64_t> call = stat.threads == 1 ? current_call(stat) : std::vector<uint64_t>{};
  if (call.size() < 6) return false;
    // Each of these with no timeout.
#ifdef SYS_poll
  if (call[0] == SYS_poll) return static_cast<int>(call[3]) < 0;
#endif
  return (call[0] == SYS_ppoll && call[3] == 0) || (call[0] == SYS_pselect6 && call[5] == 0) ||
         (call[0] == SYS_futex && call[4] == 0);
}

std::optional<Wait> waiting_on(const Stat& stat, bool with_file) {
  if (stat.state == 't' && is_suspended(stat)) return Wait{"room in the job's memory", sys::WaitKind::kRoom};
  if (stat.state == 'T' || stat.state == 't') return Wait{stat.state == 'T' ? "SIGCONT" : "a debugger"};
  if (stat.state == 'R' || stat.is_dead()) return std::nullopt;
  const std::string function = read_summary(live_path(stat, "wchan"));
  const std::string file = with_file ? blocking_file(stat) : "";
  if (function.empty() || function == "0") return file.empty() ? std::nullopt : std::optional{Wait{file}};
  Wait wait = meaning_of_wait(function);
  if (!file.empty()) wait.text += " (" + file + ")";
  return wait;
}

}  // namespace jobhook::process
