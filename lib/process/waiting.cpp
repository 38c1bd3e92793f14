#include "lib/process/waiting.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

// The file of the descriptor that it is blocked on. Only one who may attach to the process can read its call.
std::string blocking_file(const Stat& stat) {
  constexpr size_t kLongestPath = 256;
  constexpr auto kCalls = std::to_array<long>({SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev,
                                               SYS_pwrite64, SYS_flock, SYS_fcntl, SYS_fsync});
  const std::string text = read_summary(live_path(stat, "syscall"));
  const auto fields = sys::split(text);  // NUMBER 0xARGUMENT...
  int fd = -1;
  if (fields.size() > 1 && fields[1].starts_with("0x") && sys::has(kCalls, sys::to_number<long>(fields[0])))
    std::from_chars(fields[1].data() + 2, fields[1].data() + fields[1].size(), fd, 16);
  if (fd < 0) return "";
  return sys::valid_utf8(sys::read_link(live_path(stat, "fd/" + std::to_string(fd))).substr(0, kLongestPath));
}

}  // namespace

Wait meaning_of_wait(std::string_view function) {
  using enum sys::WaitKind;
  struct Meaning {
    std::string_view parts;  // Of the functions' names, which change between kernels.
    const char* text;
    sys::WaitKind kind = sys::WaitKind::kOther;
  };
  constexpr auto kMeanings = std::to_array<Meaning>({
      {"wait_for_partner fifo_open", "the other end of a FIFO"},
      {"pipe_", "a pipe"},
      {"do_wait kernel_wait", "a child", kChild},
      {"futex", "another thread or a lock"},
      {"locks_ flock setlk", "a file lock"},
      {"nanosleep", "a timer", kTimer},
      {"sigsuspend sigtimedwait pause", "a signal"},
      {"poll select", "input or a timer"},
      {"accept", "a connection"},
      {"unix_ sk_wait skb_wait sk_stream inet_ tcp_", "a socket"},
      {"tty", "a terminal"},
      {"wait_woken", "a socket or a terminal"},
      {"rpc_ nfs request_wait_answer", "a file server", kFileServer},
      {"io_schedule folio_wait page_bit", "the disk"},
      {"refrigerator freezer", "being unpaused"},
  });
  for (const Meaning& meaning : kMeanings) {
    if (std::ranges::any_of(sys::split(meaning.parts),
                            [&](std::string_view part) { return sys::contains(function, part); }))
      return {meaning.text, meaning.kind};
  }
  return {std::string{function}};
}

std::optional<Wait> waiting_on(const Stat& stat, bool with_file) {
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
