#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

namespace jobhook::sys {

struct User {
  uid_t uid = 0;     // On the host: a rootless hook is uid 0 only inside the engine's user namespace.
  std::string home;  // Empty for root, whose files have fixed places.

  [[nodiscard]] bool is_root() const { return uid == 0; }
};

User current_user();

// Gives up root for good, for the user with this name or number.
void become_user(const std::string& name);

// What `id` stands for outside a user namespace, given the namespace's uid_map or gid_map.
std::optional<id_t> id_outside(std::string_view map, id_t id);

std::string host_name();
const std::string& boot_id();
std::string own_executable();

}  // namespace jobhook::sys
