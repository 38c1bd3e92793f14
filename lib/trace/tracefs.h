#pragma once

#include <string>
#include <vector>

#include "lib/sys/fd.h"

namespace jobhook::trace {

// The kernel's list of tracepoints. Where the host has not mounted it, this is a mount that nobody else sees.
class Tracefs {
 public:
  Tracefs();

  // As system:name, sorted.
  [[nodiscard]] std::vector<std::string> events() const;
  [[nodiscard]] std::string format_of(const std::string& event) const;

 private:
  [[nodiscard]] std::string read(const std::string& path) const;

  sys::Fd root_;
};

}  // namespace jobhook::trace
