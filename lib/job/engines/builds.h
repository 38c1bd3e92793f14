#pragma once

#include <optional>
#include <string>

#include "lib/job/engines/books.h"
#include "lib/job/engines/buildkit.h"
#include "lib/job/engines/engine.h"

namespace jobhook::job {

// The image builds that one connection asks for.
class Builds {
 public:
  Builds(const Engine& engine, pid_t listener, bool is_other_users, const Ask& ask)
      : engine_{engine}, listener_{listener}, is_other_users_{is_other_users}, ask_{ask} {}

  // Puts the containers of a classic build's RUN instructions beneath the cgroup of the command's own task.
  void place(http::Request& request) const;

  // BuildKit's are marked. One that can't be has escaped if the daemon runs any step while it lasts.
  http::Handling prepare_build(http::Request& request);
  http::Handling prepare_solve(SolveCall call);
  void note_unmarked();
  void close();

 private:
  const std::optional<std::string>& mark();
  [[nodiscard]] Json last_step() const;
  http::Observer open();
  void settle();
  void escape(const char* what, const std::string& why) const;

  const Engine& engine_;
  pid_t listener_;
  bool is_other_users_;
  const Ask& ask_;
  bool has_asked_ = false;
  std::optional<std::string> mark_;
  int open_ = 0;
  std::optional<Json> last_step_;  // Before an unmarked one.
};

}  // namespace jobhook::job
