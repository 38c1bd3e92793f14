#include "lib/job/store/socket_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <filesystem>

#include "lib/sys/file.h"
#include "lib/sys/names.h"

namespace jobhook::job {
namespace {

constexpr std::string_view kSocketPrefix = "jobhook-socket-";

}  // namespace

std::string private_socket_name() { return fmt::format("{}{}", kSocketPrefix, sys::random_id(12)); }

std::string reserve_socket_file(const Run& run, const std::string& engine) {
  const std::string name = private_socket_name() + ".sock";
  run.dir().write(name, engine);
  return run.home()->beside(name);
}

sys::Fd lock_folder_beside(const std::string& socket) {
  sys::Fd folder{::open(folder_beside(socket).c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  return folder && ::flock(folder.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(folder) : sys::Fd{};
}

void remove_folder_if_unused(const std::string& socket) {
  if (std::error_code ignored; !sys::exists(socket) && lock_folder_beside(socket))
    std::filesystem::remove_all(folder_beside(socket), ignored);
}

void remove_socket_files(const Run& run) {
  for (const std::string& name : run.dir().names()) {
    if (!name.starts_with(kSocketPrefix) || !name.ends_with(".sock")) continue;
    ::unlink(run.home()->beside(name).c_str());
    remove_folder_if_unused(run.home()->beside(name));
  }
}

bool is_jobs_socket(const std::string& path) {
  return sys::base_name(path.substr(0, path.rfind("//deleted"))).starts_with(kSocketPrefix);
}

std::string engine_behind(const sys::User& user, const std::string& path) {
  const std::string name = sys::base_name(path);
  const auto home = is_jobs_socket(path) && name.ends_with(".sock") ? StateDir::find(user) : nullptr;
  for (const std::string& run : home ? home->runs().names() : std::vector<std::string>{}) {
    const auto dir = home->runs().child(run);
    if (auto engine = dir ? dir->read(name) : std::nullopt; engine && !engine->empty())
      return std::move(*engine);
  }
  return path;
}

}  // namespace jobhook::job
