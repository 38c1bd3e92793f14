#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jobhook::sys {

struct User {
  uid_t uid = 0;     // On the host: a rootless hook is uid 0 only inside the engine's user namespace.
  std::string home;  // Empty for root, whose files have fixed places, and if it can't be found.

  [[nodiscard]] bool is_root() const { return uid == 0; }
};

// Looked up once. Call it before `confine`, which can keep the lookup from reaching a directory service.
User current_user();

// False only if the lookup worked and found no group.
bool may_name_a_group(gid_t gid);

inline constexpr gid_t kNoGroup = 65534;

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::string name;
  std::string home;
  std::optional<std::vector<gid_t>> groups;  // By default those that its name has, if it has one.

  bool operator==(const Account&) const = default;
};
// Refuses a name or number that is nobody's.
Account find_account(const std::string& name);
// One that the system does not know has no name, and the group that stands for none.
Account account_of(uid_t uid);
// Those that the system lists.
std::vector<Account> all_accounts();
void take_groups_of(const Account& account);

// Each gives up root for good. The second is for --user, and also closes what root's caller left open.
void become(const Account& account);
void become_user(const std::string& name);

// While it exists, files and servers see this process as the account, if there is one. Take its groups first.
class ActingAs {
 public:
  explicit ActingAs(const std::optional<Account>& account);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();

 private:
  ActingAs() = default;

  bool is_changed_ = false;
  int parents_death_signal_ = 0;
};

// What `id` stands for outside a user namespace, given the namespace's uid_map or gid_map.
std::optional<id_t> id_outside(std::string_view map, id_t id);

// `otherwise` if it is unset or empty.
std::string environment_variable(const char* name, std::string_view otherwise = "");

std::string host_name();
const std::string& boot_id();
std::string own_executable();

}  // namespace jobhook::sys
