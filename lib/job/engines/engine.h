#pragma once

#include <optional>
#include <string>

#include "lib/http/client.h"
#include "lib/sys/user.h"

namespace jobhook::job {

// The way to an engine's own socket, even where a job's socket has been mounted over it.
class Engine {
 public:
  // With an account, it is reached only with that user's rights.
  explicit Engine(std::string path, std::optional<sys::Account> account = std::nullopt);

  [[nodiscard]] const std::string& path() const { return path_; }

  // Empty, with errno, if it can't be reached.
  [[nodiscard]] sys::Fd connect() const;
  [[nodiscard]] http::Call call(const std::string& method, const std::string& target) const {
    return {connect(), method, target};
  }
  // Empty unless it was found.
  [[nodiscard]] std::string get(const std::string& target) const;

 private:
  std::string path_;
  std::optional<sys::Account> account_;
  sys::Fd beneath_;  // The mount that has the socket, without the mounts that are on it.
  std::string address_;
};

}  // namespace jobhook::job
