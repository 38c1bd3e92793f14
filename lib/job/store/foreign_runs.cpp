#include "lib/job/store/foreign_runs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include "lib/job/model/helpers.h"
#include "lib/job/store/format.h"
#include "lib/job/store/run.h"
#include "lib/process/stat.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/lock.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

bool is_watched(const sys::Dir& run) {
  return std::ranges::any_of(run.names(), [&](const std::string& name) {
    struct stat status {};
    return ::fstatat(run.fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISFIFO(status.st_mode) &&
           sys::FifoLock::is_locked(run, name);
  });
}

}  // namespace

bool ForeignRun::is_open_in(pid_t pid) const {
  return std::ranges::any_of(
      sys::list_directory(process::proc_path(pid, "fd")), [&](const sys::DirectoryEntry& fd) {
        return sys::is_within(sys::read_link(process::proc_path(pid, "fd/" + fd.name)), path);
      });
}

std::optional<pid_t> ForeignRun::watcher() const {
  for (const pid_t pid : process::all_pids()) {
    if (process::read_name(pid) == kWatcherName && process::read_uid(pid) == ::getuid() && is_open_in(pid))
      return pid;
  }
  return std::nullopt;
}

void ForeignRun::refuse() const {
  sys::refuse(
      "job {0} was started by another release of jobhook, so this one can't look into it, join it or change "
      "it; let it finish, or end it with `jobhook end {0}`",
      Run::label_in(name));
}

std::vector<ForeignRun> foreign_runs(const sys::Dir& root) {
  std::vector<ForeignRun> found;
  for (const std::string& folder : root.names()) {
    // Releases up to 0.2.0 had no folder of their own.
    if (folder == kStateFolder || !(folder == "runs" || folder.starts_with("state-"))) continue;
    auto runs = root.child(folder);
    if (runs && folder != "runs") runs = runs->child("runs");
    for (const std::string& name : runs ? runs->names() : std::vector<std::string>{}) {
      if (const auto run = runs->child(name); run && is_watched(*run)) found.push_back({name, run->path()});
    }
  }
  return found;
}

std::optional<ForeignRun> foreign_run_of(const sys::Dir& root, const std::string& job) {
  for (ForeignRun& run : foreign_runs(root)) {
    if (Run::label_in(run.name) == sys::label(job)) return std::move(run);
  }
  return std::nullopt;
}

}  // namespace jobhook::job
