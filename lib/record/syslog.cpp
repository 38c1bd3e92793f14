#include "lib/record/syslog.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>

#include <array>

#include "lib/sys/fd.h"
#include "lib/sys/text.h"

namespace jobhook::record {
namespace {

// Daemons cut a message at about 8 KiB.
constexpr size_t kLongestList = 20;

std::string syslog_message(const std::string& job, const std::string& run, Json line) {
  line["job"] = job;
  line["run"] = run;
  line.erase("others");
  for (Json& member : line) {
    if (member.is_array() && member.size() > kLongestList)
      member.erase(member.begin() + kLongestList, member.end());
  }
  const bool is_finding = line["event"] == OomKill::kName ||
                          line.value("reason", Json()) == Json(StopReason::kTimeout) ||
                          line.value("leftover_count", uint64_t{0}) > 0;
  return fmt::format("<{}>jobhook[{}]: {}", LOG_USER | (is_finding ? LOG_WARNING : LOG_INFO), ::getpid(),
                     line.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace

// Not syslog(3), which waits without end for a daemon that has stopped reading.
void send_to_syslog(const std::string& job, const std::string& run, const std::vector<Json>& lines,
                    const std::string& socket_path) {
  constexpr timeval kPatience{.tv_usec = 50'000};
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_path.copy(address.sun_path, sizeof address.sun_path - 1);
  const sys::Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  if (::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience) != 0) return;
  for (const Json& line : lines) {
    constexpr std::array kBulky{UsageSoFar::kName, Samples::kName, Processes::kName, BeforeStop::kName,
                                History::kName};
    if (sys::has(kBulky, line.at("event"))) continue;
    const std::string message = syslog_message(job, run, line);
    if (::sendto(socket.get(), message.data(), message.size(), MSG_NOSIGNAL,
                 reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
      return;
    }
  }
}

}  // namespace jobhook::record
