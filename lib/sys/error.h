#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>

namespace jobhook::sys {

// What is wrong, and what to do about it.
struct Problem {
  // Those that a caller treats apart from the rest.
  enum class Kind { kOther, kBusy, kNoUserManager, kNotDelegated };

  Kind kind = Kind::kOther;
  std::string cause;
  std::string remedy;  // Empty if the cause says all that is known.

  [[nodiscard]] std::string text() const { return remedy.empty() ? cause : cause + "; " + remedy; }
};

// An operation failed. `code` is the errno behind it, or 0.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int code = 0) : Error{Problem{.cause = message}, code} {}
  explicit Error(Problem problem, int code = 0)
      : std::runtime_error{problem.text()},
        problem_{std::make_shared<Problem>(std::move(problem))},
        code_{code} {}
  [[nodiscard]] const Problem& problem() const { return *problem_; }
  [[nodiscard]] bool is_busy() const { return problem_->kind == Problem::Kind::kBusy; }
  [[nodiscard]] int code() const { return code_; }

 private:
  std::shared_ptr<const Problem> problem_;  // Copying an exception must not throw.
  int code_;
};

// The input is at fault. The message names the cause and the remedy.
class Refusal : public Error {
 public:
  using Error::Error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error{fmt::format(message, std::forward<Args>(args)...)};
}

// Throws "cannot OPERATION: CAUSE" for the system call that has just failed.
template <typename... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> operation, Args&&... args) {
  const int cause = errno;  // Building the message may change errno.
  throw Error{
      fmt::format("cannot {}: {}", fmt::format(operation, std::forward<Args>(args)...), std::strerror(cause)),
      cause};
}

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw Refusal{fmt::format(message, std::forward<Args>(args)...)};
}

}  // namespace jobhook::sys
