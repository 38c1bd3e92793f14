#include "lib/job/start/run_as.h"

#include <cstdlib>

#include "lib/sys/error.h"

#include "lib/sys/text.h"

namespace jobhook::job {

std::optional<sys::Account> prepare_to_run_as(const std::string& name) {
  sys::Account account = sys::find_account(name);
  if (account.uid == sys::current_user().uid) return std::nullopt;
  if (!sys::current_user().is_root())
    sys::refuse("only root can run a command as user {}; use sudo, or leave out --run-as", sys::quote(name));
  const sys::Account root = sys::find_account("0");
  const auto replace = [](const char* variable, const std::string& roots, const std::string& users) {
    if (const char* value = std::getenv(variable); value == nullptr || value == roots)
      ::setenv(variable, users.c_str(), 1);
  };
  replace("HOME", root.home, account.home);
  replace("USER", root.name, account.name);
  replace("LOGNAME", root.name, account.name);
  sys::take_groups_of(account);
  return account;
}

}  // namespace jobhook::job
