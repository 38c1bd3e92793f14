#pragma once

#include <optional>
#include <string>

#include "lib/http/client.h"
#include "lib/sys/socket.h"
#include "lib/sys/user.h"

namespace jobhook::job {

// An engine's own socket.
struct Engine {
  std::string path;
  bool is_in_job = false;  // It is the job's private podman service, which ends with the command.
  // The command's user, if that is not the job's. The engine is reached only with that user's rights.
  std::optional<sys::Account> account;

  // Empty, with errno, if it can't be reached.
  [[nodiscard]] sys::Fd connect() const {
    const sys::ActingAs user{account};
    return sys::connect_to(path);
  }
  [[nodiscard]] http::Call call(const std::string& method, const std::string& target) const {
    return {connect(), method, target};
  }
  // Empty unless it was found.
  [[nodiscard]] std::string get(const std::string& target) const {
    const http::Response response = call("GET", target).wait(sys::now() + 120s);
    return response.is_success() ? response.body : "";
  }
};

}  // namespace jobhook::job
