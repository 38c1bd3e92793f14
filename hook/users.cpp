#include "hook/users.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <cerrno>
#include <fstream>
#include <map>
#include <string>

#include "hook/records.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

constexpr sys::Duration kPatiencePerUser = 120s;

// A directory service need not list its users, so folders that are named for them count too.
std::map<uid_t, sys::Account> users_with_records(const job::Context& context) {
  std::map<uid_t, sys::Account> users{{0, {}}};
  for (const sys::Account& account : sys::all_accounts()) {
    // Root may be shut out of a home that is on NFS.
    const auto may_exist = [&](const char* path) {
      return sys::exists(account.home + path) || errno == EACCES;
    };
    if (may_exist("/.local/state/jobhook") || may_exist("/.config/jobhook"))
      users.emplace(account.uid, account);
  }
  for (const auto& [folder, prefix] : {std::pair<std::string, std::string>{context.records, "uid_"},
                                       {"/run/user", ""},
                                       {"/dev/shm", "jobhook-"}}) {
    for (const sys::DirectoryEntry& entry : sys::list_directory(folder)) {
      const auto uid = entry.name.starts_with(prefix)
                           ? sys::to_number<uid_t>(entry.name.substr(prefix.size()))
                           : std::nullopt;
      if (uid) users.emplace(*uid, sys::account_of(*uid));
    }
  }
  return users;
}

void read_as(const sys::Account& account, const Options& options, const ReadRecords& read,
             const sys::Fd& output) {
  sys::run_in_child(fmt::format("read the records of user {}", account.uid), kPatiencePerUser, [&] {
    if (account.uid != 0) sys::become(account);
    record::open_log(job::log_directory(sys::current_user()), "list");
    read(options.context(),
         [&](const Json& line) { sys::write_all(output.get(), sys::to_text(line) + "\n", "a list"); });
  });
}

}  // namespace

void read_as_each_user(const Options& options, const ReadRecords& read, const Emit& take) {
  if (!sys::current_user().is_root()) sys::refuse("only root can act for other users; leave out --all-users");
  for (const auto& [uid, account] : users_with_records(options.context())) {
    const sys::Fd output{::memfd_create("records", MFD_CLOEXEC)};
    try {
      read_as(account, options, read, output);
    } catch (const sys::Error& error) {
      print_warning(error.what());
    }
    std::ifstream lines{fmt::format("/proc/self/fd/{}", output.get())};
    for (std::string line; std::getline(lines, line);) {
      if (const auto json = sys::parse_state(line)) take(*json);
    }
  }
}

}  // namespace jobhook::hook
