#include "lib/cgroup/kernel_log.h"

#include <fcntl.h>

#include "lib/cgroup/path.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::cgroup {
namespace {

constexpr int kFirstUserPriority = 8;  // Only the kernel can log with facility 0.
constexpr size_t kLongestLine = 16384;

bool is_from_kernel(std::string_view record) {
  return sys::to_number<int>(record.substr(0, record.find(','))).value_or(kFirstUserPriority) <
         kFirstUserPriority;
}

// The log writes a backslash and any byte outside printable ASCII as \xNN.
std::string unescape(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escaped = text.starts_with("\\x") && text.size() >= 4 &&
                         std::from_chars(text.data() + 2, text.data() + 4, byte, 16).ptr == text.data() + 4;
    result += escaped ? static_cast<char>(byte) : text.front();
    text.remove_prefix(escaped ? 4 : 1);
  }
  return result;
}

// Takes the text up to the first `mark`, and the mark, off `text`.
std::optional<std::string_view> take_until(std::string_view& text, std::string_view mark) {
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view taken = text.substr(0, at);
  text.remove_prefix(at + mark.size());
  return taken;
}

sys::Fd opened_ahead;

sys::Fd open_at_end() {
  sys::Fd log{::open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  if (log) ::lseek(log.get(), 0, SEEK_END);
  return log;
}

bool in_first_cgroup_namespace() {
  static const bool first =
      sys::read_link("/proc/self/ns/cgroup") == "cgroup:[4026531835]";  // Fixed by the kernel.
  return first;
}

}  // namespace

std::optional<LoggedKill> parse_logged_kill(std::string_view record) {
  record = record.substr(0, record.find('\n'));
  if (!is_from_kernel(record) || !take_until(record, ";") || !record.starts_with("oom-kill:")) {
    return std::nullopt;
  }
  auto before = take_until(record, ",task_memcg=");
  // Whoever names a cgroup can put these marks in its path. A process's name is too short for both.
  if (std::string_view rest = record; take_until(rest, ",task_memcg=") && take_until(rest, ",task="))
    return std::nullopt;
  const auto victim_cgroup = take_until(record, ",task=");
  // The process picks its name, so only the last ",pid=" is the kernel's.
  const size_t name_end = record.rfind(",pid=");
  if (!before || !victim_cgroup || name_end == std::string_view::npos) return std::nullopt;
  std::string_view tail = record.substr(name_end + 5);
  const auto pid = sys::to_number<pid_t>(take_until(tail, ",uid=").value_or(""));
  if (!pid || *pid <= 0) return std::nullopt;
  LoggedKill kill{
      .victim_cgroup = unescape(*victim_cgroup), .name = unescape(record.substr(0, name_end)), .pid = *pid};
  if (take_until(*before, ",oom_memcg=")) kill.limit_cgroup = unescape(*before);
  return kill;
}

std::optional<uint64_t> parse_victims_memory(std::string_view record, pid_t pid) {
  if (!is_from_kernel(record) || !take_until(record, ": Killed process ") ||
      sys::to_number<pid_t>(take_until(record, " ").value_or("")) != pid)
    return std::nullopt;
  // The process picks its name, which comes before the kernel's figures.
  const auto kibibytes = [&](std::string_view key) {
    const size_t at = record.rfind(key);
    std::string_view rest = at == std::string_view::npos ? "" : record.substr(at + key.size());
    return sys::to_number<uint64_t>(take_until(rest, "kB").value_or(""));
  };
  const auto anonymous = kibibytes(" anon-rss:");
  return anonymous ? std::optional{(*anonymous + kibibytes(" shmem-rss:").value_or(0)) * 1024} : std::nullopt;
}

std::optional<LoggedKill> KillParser::add(std::string_view record) {
  record = record.substr(0, record.find('\n'));
  std::string_view text = record;
  const auto header = sys::split(take_until(text, ";").value_or(""), ",");
  if (header.size() < 4 || !is_from_kernel(header[0])) return std::nullopt;
  if (text.starts_with("oom-kill:")) {
    line_ = record;
  } else if (header[3] == "c" && !line_.empty() && line_.size() < kLongestLine) {
    line_ += text;
  } else {
    return std::nullopt;
  }
  auto kill = parse_logged_kill(line_);
  if (kill) line_.clear();
  return kill;
}

KernelLog::KernelLog() : fd_{opened_ahead ? std::move(opened_ahead) : open_at_end()} {}

int KernelLog::open_ahead() { return (opened_ahead = open_at_end()).get(); }

std::vector<LoggedKill> KernelLog::kills_within(const std::string& path) {
  std::vector<LoggedKill> kills;
  std::string record(8192, '\0');
  while (fd_) {
    const ssize_t count = ::read(fd_.get(), record.data(), record.size());
    if (count < 0 && errno == EPIPE)
      continue;  // The log has wrapped around; it goes on from its oldest record.
    if (count <= 0) break;
    const std::string_view text{record.data(), static_cast<size_t>(count)};
    if (!kills.empty() && !kills.back().memory)
      kills.back().memory = parse_victims_memory(text, kills.back().pid);
    auto kill = parser_.add(text);
    // The log's paths start at the machine's root, which a cgroup namespace hides from us.
    const size_t root = kill ? (kill->victim_cgroup + "/").find(path + "/") : std::string::npos;
    if (root == std::string::npos || (root != 0 && in_first_cgroup_namespace() && !has_partial_mounts()))
      continue;
    kill->victim_cgroup.erase(0, root);
    if (kill->limit_cgroup) kill->limit_cgroup->erase(0, root);
    kills.push_back(std::move(*kill));
  }
  return kills;
}

}  // namespace jobhook::cgroup
