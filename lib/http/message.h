#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/sys/error.h"

namespace jobhook::http {

inline constexpr size_t kLargestHead = size_t{1} << 20;
// For a body that is read. One that is only passed on can have any size.
inline constexpr size_t kLargestBody = size_t{8} << 20;

struct Request {
  std::string method;
  std::string target;
  std::string body;
};

struct Response {
  int status = 0;
  std::string body;

  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
};

enum Status { kBadRequest = 400, kBodyTooLarge = 413, kHeadTooLarge = 431, kBadGateway = 502, kBusy = 503 };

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

}  // namespace jobhook::http
