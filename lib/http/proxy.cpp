#include "lib/http/proxy.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "lib/http/http2.h"
#include "lib/http/parser.h"
#include "lib/sys/error.h"
#include "lib/sys/json.h"
#include "lib/sys/poll.h"
#include "lib/sys/socket.h"

namespace jobhook::http {
namespace {

constexpr size_t kBufferSize = size_t{256} << 10;

// The bytes that go one way. Nothing more is read until the last read's have been sent.
struct Flow {
  explicit Flow(llhttp_type type) : parser{type} {}

  [[nodiscard]] bool has_unsent() const { return !released.empty() || !passed.empty(); }
  [[nodiscard]] bool can_read() const { return !has_ended && unparsed.empty() && !has_unsent(); }
  [[nodiscard]] bool is_over() const { return has_ended && unparsed.empty() && !has_unsent(); }

  void read(int from) {
    if (!buffer) buffer = std::make_unique_for_overwrite<std::array<char, kBufferSize>>();
    const ssize_t count = ::recv(from, buffer->data(), buffer->size(), MSG_DONTWAIT);
    has_ended = count == 0 || (count < 0 && errno != EAGAIN);
    unparsed = {buffer->data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
  }

  void rest() {
    if (unparsed.empty() && !has_unsent()) buffer.reset();
  }

  Parser::Progress parse() {
    const std::string_view before = unparsed;
    const Parser::Progress progress = parser.parse(unparsed);
    passed = before.substr(0, before.size() - unparsed.size());
    if (is_holding) held += std::exchange(passed, {});
    return progress;
  }

  [[nodiscard]] bool holds_too_much() const {
    return parser.body.size() > kLargestBody || held.size() > kLargestHead + 2 * kLargestBody;
  }

  void release() {
    released += std::exchange(held, {});
    is_holding = false;
  }

  // What nobody is left to read is dropped.
  void send(int to) {
    while (has_unsent()) {
      const std::string_view next = released.empty() ? passed : released;
      const ssize_t count = ::send(to, next.data(), next.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (count < 0 && errno == EAGAIN) return;
      const size_t done = count < 0 ? next.size() : static_cast<size_t>(count);
      released.empty() ? passed.remove_prefix(done) : static_cast<void>(released.erase(0, done));
    }
    released.shrink_to_fit();
  }

  Parser parser;
  std::unique_ptr<std::array<char, kBufferSize>> buffer;  // An idle connection has none.
  std::string_view unparsed;
  std::string held;  // The start of a message that a handler has yet to see.
  std::string released;
  std::string_view passed;  // To be sent straight from the buffer, after `released`.
  bool is_holding = true;
  bool has_ended = false;
  bool is_shut_down = false;
};

class Connection {
 public:
  Connection(const sys::Fd& client, const ProxyHandlers& handlers) : client_{client}, handlers_{handlers} {}

  void run() {
    for (;;) {
      while (advance_response() || advance_request()) {
      }
      // The end of a response that is read must be seen even if the client has gone.
      if (requests_.is_over() && !reads_response()) shut_down(requests_, server_);
      if (responses_.is_over()) shut_down(responses_, client_);
      const bool has_no_more_requests = requests_.is_over() || !is_tunnel_ || server_has_left_;
      if (responses_.is_over() && has_no_more_requests) return;
      if (!server_ && requests_.is_over()) return;
      const bool is_all_sent =
          requests_.is_over() || (awaits_response_ && !is_tunnel_ && !requests_.has_unsent());
      if (client_has_left_ && !reads_response() && is_all_sent) return;
      wait();
    }
  }

  void close() {
    if (http2_) http2_->close();
    if (handling_.observer) std::exchange(handling_.observer, {})({});
  }

  void answer(Status status, std::string_view message) {
    const sys::Instant deadline = sys::now() + 5s;
    // In the middle of a response, an error would pass for a part of it.
    if (is_tunnel_ || !responses_.is_holding || responses_.has_unsent()) return;
    sys::send_all(client_, error_response(status, message, request_.method != "HEAD"), deadline);
    ::shutdown(client_.get(), SHUT_WR);
    // A client that can't send all of its request never reads the answer.
    while (!requests_.has_ended && sys::now() < deadline && sys::poll_until(client_.get(), POLLIN, deadline))
      requests_.read(client_.get());
  }

 private:
  static void shut_down(Flow& flow, const sys::Fd& to) {
    if (to && !std::exchange(flow.is_shut_down, true)) ::shutdown(to.get(), SHUT_WR);
  }

  [[nodiscard]] bool reads_response() const { return handling_.observer && handling_.reads_body; }

  // Each returns whether it got any further.
  bool advance_request() {
    requests_.send(server_.get());
    // Only the response tells whether what follows a request is another one.
    if (requests_.has_unsent() || requests_.unparsed.empty() || (awaits_response_ && !is_tunnel_))
      return false;
    if (is_tunnel_) return tunnel(requests_, &Http2::from_client);
    const auto [has_head, has_ended, is_http2] = requests_.parse();
    if (is_http2) return begin_http2();
    Parser& parser = requests_.parser;
    if (has_head) {
      request_ = {parser.method(), parser.target, ""};
      parser.keeps_body = handlers_.wants_body(request_) && parser.header("expect").empty();
    }
    if (parser.keeps_body ? has_ended || requests_.holds_too_much() : has_head) forward_request(has_ended);
    if (has_ended) {
      awaits_response_ = !is_answered_;
      parser.begin_message();
      requests_.is_holding = true;
    }
    return true;
  }

  bool tunnel(Flow& flow, std::string (Http2::*follow)(std::string_view)) {
    flow.release();
    flow.passed = std::exchange(flow.unparsed, {});
    if (http2_) flow.released += (*http2_.*follow)(std::exchange(flow.passed, {}));
    return true;
  }

  bool begin_http2() {
    if (!server_) server_ = handlers_.connect();
    requests_.released = http2_.emplace(handlers_.prepare).from_client(std::exchange(requests_.held, {}));
    is_tunnel_ = true;
    return true;
  }

  void forward_request(bool has_body) {
    Parser& parser = requests_.parser;
    if (!server_) server_ = handlers_.connect();
    if (std::string body = std::exchange(parser.body, {}); has_body) request_.body = std::move(body);
    parser.keeps_body = false;
    handling_ = handlers_.prepare(request_);
    requests_.held.replace(requests_.held.find(parser.target), parser.target.size(), request_.target);
    requests_.release();
    responses_.parser.answers_head_request = request_.method == "HEAD";
    asks_for_http2_ = parser.header("upgrade") == "h2c" && !handling_.reverses_roles;
    request_ = {request_.method};
    is_answered_ = false;
  }

  bool advance_response() {
    responses_.send(client_.get());
    if (responses_.has_unsent() || responses_.unparsed.empty()) return false;
    if (is_tunnel_) return tunnel(responses_, &Http2::from_server);
    const auto [has_head, has_ended, is_http2] = responses_.parse();
    if (responses_.holds_too_much())
      throw StatusError{kBadGateway,
                        fmt::format("jobhook: the engine's answer is over {} MiB", kLargestBody >> 20)};
    Parser& parser = responses_.parser;
    const bool is_final = parser.status() >= HTTP_STATUS_OK || parser.begins_stream();
    if (has_head) parser.keeps_body = reads_response() && is_final && !parser.begins_stream();
    if (handling_.observer && is_final && (has_ended || (parser.begins_stream() && handling_.reads_body)))
      std::exchange(handling_.observer, {})({parser.status(), std::move(parser.body)});
    if (parser.keeps_body ? has_ended : has_head) {
      responses_.release();
      is_tunnel_ = parser.begins_stream();
      if (asks_for_http2_ && parser.status() == HTTP_STATUS_SWITCHING_PROTOCOLS)
        http2_.emplace(handlers_.prepare);
    }
    if (has_ended) {
      is_answered_ |= is_final;
      awaits_response_ &= !is_final;
      parser.begin_message();
      responses_.is_holding = true;
    }
    return true;
  }

  void wait() {
    const auto wanted = [](const sys::Fd& socket, bool has_left, const Flow& from, const Flow& to) {
      const auto events =
          static_cast<short>((from.can_read() ? POLLIN : 0) | (to.has_unsent() ? POLLOUT : 0));
      // A hang-up is reported unasked, and again at every call.
      return pollfd{.fd = has_left && events == 0 ? -1 : socket.get(), .events = events};
    };
    std::array set{wanted(client_, client_has_left_, requests_, responses_),
                   wanted(server_, server_has_left_, responses_, requests_)};
    if (!sys::poll_until(set, sys::now() + (requests_.buffer || responses_.buffer ? 200ms : 1h))) {
      requests_.rest();
      responses_.rest();
    }
    client_has_left_ |= (set[0].revents & (POLLHUP | POLLERR)) != 0;
    server_has_left_ |= (set[1].revents & (POLLHUP | POLLERR)) != 0;
    if (set[0].revents != 0 && requests_.can_read()) requests_.read(client_.get());
    if (set[1].revents != 0 && responses_.can_read()) responses_.read(server_.get());
  }

  const sys::Fd& client_;
  const ProxyHandlers& handlers_;
  sys::Fd server_;
  Flow requests_{HTTP_REQUEST};
  Flow responses_{HTTP_RESPONSE};
  Request request_;
  Handling handling_;
  std::optional<Http2> http2_;
  bool asks_for_http2_ = false;
  bool is_answered_ = false;  // A server may answer before the request has ended.
  bool awaits_response_ = false;
  bool is_tunnel_ = false;
  bool client_has_left_ = false;
  bool server_has_left_ = false;
};

}  // namespace

std::string error_response(Status status, std::string_view message, bool has_body) {
  const std::string body = sys::to_text({{"message", message}}) + "\n";
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
      static_cast<int>(status), ::llhttp_status_name(static_cast<llhttp_status>(status)), body.size(),
      has_body ? body : "");
}

void proxy(const sys::Fd& client, const ProxyHandlers& handlers) {
  Connection connection{client, handlers};
  try {
    connection.run();
  } catch (const StatusError& error) {
    connection.answer(error.status, error.what());
  } catch (const sys::Refusal& refusal) {
    connection.answer(kBadRequest, fmt::format("jobhook: {}", refusal.what()));
  } catch (const std::exception& error) {
    connection.answer(kBadGateway, fmt::format("jobhook: {}", error.what()));
  }
  connection.close();
}

}  // namespace jobhook::http
