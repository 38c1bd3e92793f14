#include "lib/sys/user.h"

#include <fmt/format.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::sys {
namespace {

bool is_own(const char* path) {
  struct stat status {};
  return ::stat(path, &status) == 0 && status.st_uid == ::getuid();
}

Account account_in(const passwd& entry) { return {entry.pw_uid, entry.pw_gid, entry.pw_name, entry.pw_dir}; }

// Hooks get no environment, so the password database comes first: all must agree on one home.
std::string home_of(uid_t uid) {
  if (const passwd* entry = ::getpwuid(uid)) return entry->pw_dir;
  // Inside a container, the database knows only the container's own ids. Inside rootless podman's user
  // namespace, the same lookup finds the home of the host's root.
  const passwd* inside = ::getpwuid(::getuid());
  for (const char* home : {inside != nullptr ? inside->pw_dir : nullptr, std::getenv("HOME")}) {
    if (home != nullptr && (uid == ::getuid() || is_own(home))) return home;
  }
  return "";
}

// A tmpfs shows its owner as the first user namespace numbers it, and root not at all.
std::optional<uid_t> owner_of_new_tmpfs() {
  Pipe answer = make_pipe();
  try {
    run_in_child("find the user's id on the host", 5s, [&] {
      if ((::unshare(CLONE_NEWNS) != 0 && ::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) ||
          ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
          ::mount("jobhook-owner", "/dev", "tmpfs", 0, nullptr) != 0)
        fail_errno("mount a tmpfs");
      const std::string mounts = read_kernel_file("/proc/self/mounts").value_or("");
      for (const std::string_view option : split(keyed_line(mounts, "jobhook-owner").value_or(""), " ,")) {
        if (option.starts_with("uid=")) write_all(answer.write.get(), option.substr(4), "to a pipe");
      }
    });
  } catch (const Error&) {
    return std::nullopt;
  }
  answer.write = {};
  return to_number<uid_t>(read_all(answer.read.get(), "a pipe"));
}

User look_up_current_user() {
  // Only a kernel without user namespaces has no map. Any other failure would make every rootless hook root.
  const auto map = read_file("/proc/self/uid_map");
  const uid_t outside = map ? id_outside(*map, ::getuid()).value_or(::getuid()) : ::getuid();
  // The map leads only to the parent namespace. That is the host's if it is the first, or if the id's files
  // are ours.
  const bool is_on_host =
      !map || split(*map) == split("0 0 4294967295") ||
      is_own(outside == 0 ? "/proc/version" : fmt::format("/run/user/{}", outside).c_str()) ||
      (outside != 0 && ::getpwuid(outside) != nullptr && is_own(home_of(outside).c_str()));
  const auto probed = is_on_host ? std::nullopt : owner_of_new_tmpfs();
  if (!is_on_host && !probed && outside == 0)
    fail("cannot tell which user this is outside its nested user namespaces; run jobhook in the outer one");
  const uid_t uid = probed.value_or(outside);
  return {.uid = uid, .home = uid == 0 ? "" : home_of(uid)};
}

std::optional<User> known_user;

}  // namespace

std::optional<id_t> id_outside(std::string_view map, id_t id) {
  for (const std::string_view line : split(map, "\n")) {
    const auto fields = split(line);
    if (fields.size() != 3) continue;
    const auto inside = to_number<id_t>(fields[0]);
    const auto outside = to_number<id_t>(fields[1]);
    const auto count = to_number<id_t>(fields[2]);
    if (inside && outside && count && id >= *inside && id - *inside < *count)
      return *outside + (id - *inside);
  }
  return std::nullopt;
}

User current_user() {
  if (!known_user) known_user = look_up_current_user();
  return *known_user;
}

bool may_name_a_group(gid_t gid) {
  errno = 0;
  return ::getgrgid(gid) != nullptr || (errno != 0 && errno != ENOENT);
}

Account find_account(const std::string& name) {
  const auto number = to_number<uid_t>(name);
  const passwd* entry = number ? ::getpwuid(*number) : ::getpwnam(name.c_str());
  if (entry == nullptr) refuse("there is no user {}; give a user's name or number", quote(name));
  return account_in(*entry);
}

Account account_of(uid_t uid) {
  const passwd* entry = ::getpwuid(uid);
  return entry != nullptr ? account_in(*entry) : Account{uid, kNoGroup};
}

std::vector<Account> all_accounts() {
  std::vector<Account> accounts;
  ::setpwent();
  while (const passwd* entry = ::getpwent()) accounts.push_back(account_in(*entry));
  ::endpwent();
  return accounts;
}

void take_groups_of(const Account& account) {
  const std::vector<gid_t> groups = account.groups.value_or(std::vector<gid_t>{});
  if ((account.groups || account.name.empty() ? ::setgroups(groups.size(), groups.data())
                                              : ::initgroups(account.name.c_str(), account.gid)) != 0)
    fail_errno("take the groups of user {}", account.uid);
}

void become(const Account& account) {
  take_groups_of(account);
  if (::setresgid(account.gid, account.gid, account.gid) != 0 ||
      ::setresuid(account.uid, account.uid, account.uid) != 0)
    fail_errno("become user {}", account.uid);
  known_user.reset();
}

// It delegates so that the destructor runs even if only the group could be changed.
ActingAs::ActingAs(const std::optional<Account>& account) : ActingAs{} {
  if (!account) return;
  is_changed_ = true;
  ::prctl(PR_GET_PDEATHSIG, &parents_death_signal_);  // A change of user clears it.
  if (::setegid(account->gid) != 0 || ::seteuid(account->uid) != 0)
    fail_errno("act as user {}", account->uid);
}

ActingAs::~ActingAs() {
  if (!is_changed_) return;
  if (::seteuid(::getuid()) != 0 || ::setegid(::getgid()) != 0) std::abort();
  ::prctl(PR_SET_PDEATHSIG, parents_death_signal_);
}

void become_user(const std::string& name) {
  const Account account = find_account(name);
  if (current_user().uid == account.uid) return;
  if (!current_user().is_root()) refuse("only root can act as user {}; leave out --user", quote(name));
  const auto descriptors = list_directory("/proc/self/fd");
  become(account);
  // The user's own processes must not get at what root's caller left open.
  for (const DirectoryEntry& descriptor : descriptors) {
    if (const auto fd = to_number<int>(descriptor.name); fd > STDERR_FILENO) ::close(*fd);
  }
}

std::string environment_variable(const char* name, std::string_view otherwise) {
  const char* value = std::getenv(name);
  return std::string{value != nullptr && *value != 0 ? value : otherwise};
}

std::string host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

const std::string& boot_id() {
  static const std::string id{trim(read_kernel_file("/proc/sys/kernel/random/boot_id").value_or(""))};
  return id;
}

std::string own_executable() {
  std::string path = read_link("/proc/self/exe");
  if (path.empty()) fail_errno("find jobhook's own path in /proc");
  return path;
}

}  // namespace jobhook::sys
