#include "lib/job/store/state_dir.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/job/store/foreign_runs.h"
#include "lib/job/store/format.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr uint64_t kLockFiles = 64;

bool has_runs(const std::string& parent, const std::string& name) {
  try {
    const auto shared = sys::Dir::open(parent);
    const auto root = shared ? shared->child(name) : std::nullopt;
    if (!root) return false;
    const auto own = root->child(kStateFolder);
    const auto runs = own ? own->child("runs") : std::nullopt;
    return (runs && !runs->names().empty()) || !foreign_runs(*root).empty();
  } catch (const sys::Error&) {
    return false;  // Another user has taken the name, which must not stop one who has a better place.
  }
}

// The parent directory, and the name in it.
std::pair<std::string, std::string> place_of(const sys::User& user) {
  if (user.is_root()) return {"/run", "jobhook"};
  const std::string session = fmt::format("/run/user/{}", user.uid);
  const std::string fallback = fmt::format("jobhook-{}", user.uid);
  const bool has_session = ::access(session.c_str(), W_OK) == 0;
  if (!has_session) sys::fail_if_unknown(session);
  // A login can bring the better place into being while jobs are running in the other.
  if (!has_session || has_runs("/dev/shm", fallback)) return {"/dev/shm", fallback};
  return {session, "jobhook"};
}

bool is_run_of(std::string_view label, std::string_view run) {
  return run.substr(0, run.rfind('.')) == label;
}

std::string index_prefix(std::string_view key) { return fmt::format("{:016x}~", sys::stable_hash(key)); }

std::optional<TaskRef> task_in(std::string_view entry) {
  const auto parts = sys::split(entry, "~");
  if (parts.size() != 3) return std::nullopt;
  return TaskRef{std::string{parts[1]}, std::string{parts[2]}};
}

}  // namespace

StateDir::Handle StateDir::make(const sys::User& user) {
  const auto [parent, name] = place_of(user);
  return std::make_shared<StateDir>(user, sys::Dir::make(parent).make_child(name));
}

StateDir::Handle StateDir::find(const sys::User& user) {
  const auto [parent, name] = place_of(user);
  return sys::exists(parent + "/" + name) ? make(user) : nullptr;
}

std::vector<uid_t> StateDir::users_with_job(const std::string& job) {
  std::vector<uid_t> users;
  const auto search = [&](const std::string& parent, std::string_view prefix, const char* beneath) {
    for (const auto& [name, is_directory] : sys::list_directory(parent)) {
      const auto uid =
          name.starts_with(prefix) ? sys::to_number<uid_t>(name.substr(prefix.size())) : std::nullopt;
      const auto is_jobs = [&](const sys::DirectoryEntry& run) {
        return is_run_of(sys::label(job), run.name);
      };
      if (uid > 0U && std::ranges::any_of(sys::list_directory(fmt::format("{}/{}{}/{}/runs", parent, name,
                                                                          beneath, kStateFolder)),
                                          is_jobs))
        users.push_back(*uid);
    }
  };
  search("/run/user", "", "/jobhook");
  search("/dev/shm", "jobhook-", "");
  return users;
}

const sys::Dir& StateDir::open_once(const sys::Dir& parent, const std::string& name) const {
  const auto found = opened_.find(name);
  return found != opened_.end() ? found->second
                                : opened_.emplace(name, parent.make_child(name)).first->second;
}

const sys::Dir& StateDir::folder(const std::string& name) const {
  return open_once(open_once(root_, kStateFolder), name);
}

std::vector<int> StateDir::descriptors() const {
  std::vector<int> open{root_.fd()};
  for (const auto& [name, dir] : opened_) open.push_back(dir.fd());
  return open;
}

std::string StateDir::beside(const std::string& name) const {
  return sys::parent_of(root_.path()) + "/" + name;
}

std::vector<std::string> StateDir::runs_of(std::string_view label) const {
  std::vector<std::string> names = runs().names();
  std::erase_if(names, [&](const std::string& name) { return !is_run_of(label, name); });
  return names;
}

bool StateDir::is_intact() const { return root_.has(kStateFolder) && sys::exists(root_.path()); }

sys::Fd StateDir::last_runs() const { return locks().open_file("last-runs", O_RDWR | O_CREAT); }

sys::Lock StateDir::lock_job(std::string_view label, sys::Duration patience) const {
  return {locks(), std::to_string(sys::stable_hash(label) % kLockFiles), patience};
}

sys::Lock StateDir::lock_shared() const { return {locks(), "shared", kLockPatience}; }

sys::Lock StateDir::lock_outbox(const std::string& name) const { return {locks(), name, 2s}; }

void StateDir::add_to_index(std::string_view key, const TaskRef& task) const {
  const sys::Fd entry = index().open_file(index_prefix(key) + task.run + "~" + task.task, O_WRONLY | O_CREAT);
}

std::vector<TaskRef> StateDir::look_up(std::string_view key) const {
  const std::string prefix = index_prefix(key);
  std::vector<TaskRef> found;
  for (const std::string& entry : index().names()) {
    if (auto task = entry.starts_with(prefix) ? task_in(entry) : std::nullopt)
      found.push_back(std::move(*task));
  }
  return found;
}

void StateDir::remove_from_index(std::string_view key, const TaskRef& task) const {
  index().remove(index_prefix(key) + task.run + "~" + task.task);
}

void StateDir::prune_index(const std::function<bool(const TaskRef&)>& is_stale) const {
  const sys::Dir& entries = index();
  for (const std::string& entry : entries.names()) {
    if (const auto task = task_in(entry); !task || is_stale(*task)) entries.remove(entry);
  }
}

}  // namespace jobhook::job
