#pragma once

#include <sys/types.h>

#include "lib/oci/document.h"

namespace jobhook::oci {

// What a runtime writes to a hook's standard input.
struct State {
  std::string id;
  std::string bundle;
  std::optional<int64_t> pid;
  Annotations annotations;

  // The container's first process. Refuses a pid that can't be one.
  [[nodiscard]] pid_t init_pid() const;
};

State parse_state(std::string_view text);
State read_state(int fd);

}  // namespace jobhook::oci
