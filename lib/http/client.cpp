#include "lib/http/client.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "lib/http/parser.h"
#include "lib/sys/poll.h"
#include "lib/sys/socket.h"

namespace jobhook::http {

Call::Call(sys::Fd server, const std::string& method, const std::string& target)
    : server_{std::move(server)} {
  const std::string head =
      fmt::format("{} {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n", method, target);
  if (!sys::send_all(server_, head, sys::now() + 10s)) server_ = {};
}

Response Call::wait(sys::Instant deadline) {
  Parser parser{HTTP_RESPONSE};
  parser.keeps_body = true;
  std::array<char, 16384> buffer{};
  while (server_ && parser.body.size() <= kLargestBody && sys::poll_until(server_.get(), POLLIN, deadline)) {
    const ssize_t count = ::read(server_.get(), buffer.data(), buffer.size());
    if (count <= 0) break;
    for (std::string_view bytes{buffer.data(), static_cast<size_t>(count)}; !bytes.empty();) {
      if (parser.parse(bytes).has_ended) return {parser.status(), std::move(parser.body)};
    }
  }
  return {};
}

}  // namespace jobhook::http
