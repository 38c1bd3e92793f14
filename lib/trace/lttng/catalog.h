#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace jobhook::trace::lttng {

// An event as LTTng names it. A system call is its entry and its exit together.
struct Probe {
  bool is_system_call = false;
  std::string name;

  bool operator==(const Probe&) const = default;
  bool operator<(const Probe& other) const {
    return std::tie(is_system_call, name) < std::tie(other.is_system_call, other.name);
  }
};

inline Probe every_system_call() { return {.is_system_call = true, .name = "*"}; }

// The kernel's events that LTTng can record, by their names in tracefs.
class Catalog {
 public:
  Catalog();

  [[nodiscard]] std::vector<std::string> events() const;
  [[nodiscard]] std::set<Probe> probes_for(const std::vector<std::string>& events) const;

 private:
  std::map<std::string, Probe> probes_;
};

}  // namespace jobhook::trace::lttng
