#pragma once

#include <optional>
#include <string>
#include <vector>

namespace jobhook::oci {

// What the arguments of runc or crun ask for.
struct Invocation {
  std::string command;
  std::optional<std::string> id;
  std::string bundle = ".";
  std::string config;
  std::string log;
  bool uses_systemd = false;
  bool has_cgroups = true;

  [[nodiscard]] bool makes_container() const { return id && (command == "create" || command == "run"); }
};

// Never refuses: what makes no sense is for the runtime to complain of.
Invocation parse_invocation(const std::vector<std::string_view>& arguments);

}  // namespace jobhook::oci
