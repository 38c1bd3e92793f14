#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lib/sys/error.h"

namespace jobhook::http {

inline constexpr size_t kLargestHead = size_t{1} << 20;
// For a body that is read. One that is only passed on can have any size.
inline constexpr size_t kLargestBody = size_t{8} << 20;

inline constexpr std::string_view kHttp2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

struct Request {
  std::string method;
  std::string target;
  std::string body;
  bool is_http2 = false;
};

struct Response {
  int status = 0;
  std::string body;

  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
};

using Observer = std::function<void(const Response&)>;

// What a proxy is to do about one request.
struct Handling {
  // Is called before the client has all of the response. The status is 0 if none has come.
  Observer observer;
  bool reads_body = true;  // Then the client gets none of it until then. Never in HTTP/2.
  // Only in HTTP/2: is given the first piece of the request's body, and may add as many bytes as there is
  // room for.
  std::function<void(std::string& piece, size_t room)> edit;
  bool reverses_roles = false;  // After an upgrade, it is the server that makes the requests.
};
// Is called before the server gets any of the request. In HTTP/1 it may change its target.
using Prepare = std::function<Handling(Request&)>;

enum Status { kBadRequest = 400, kHeadTooLarge = 431, kBadGateway = 502, kBusy = 503 };

// Its message is for the client, as it is.
class StatusError : public sys::Error {
 public:
  StatusError(Status its_status, const std::string& message) : sys::Error{message}, status{its_status} {}
  Status status;
};

// The path and the parameters are given and returned without their percent-escapes.
std::string path_of(std::string_view target);
std::optional<std::string> parameter_of(std::string_view target, std::string_view key);
std::string with_parameter(std::string_view target, std::string_view key, std::string_view value);
std::string escaped(std::string_view text);

// Of up to four bytes, and as four.
uint32_t big_endian(std::string_view bytes);
std::string to_big_endian(size_t number);

}  // namespace jobhook::http
