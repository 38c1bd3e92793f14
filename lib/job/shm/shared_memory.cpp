#include "lib/job/shm/shared_memory.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "lib/process/meter.h"
#include "lib/shm/dir.h"
#include "lib/shm/ipc.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

bool is_shm_dir_in_view(const Run& run, const std::string& root) {
  return !run.state.shm_dir || !run.state.shm_dir->is_tmpfs || shm::is_mounted(root + run.shm_path());
}

}  // namespace

void provide_shm_dir(Run& run) {
  if (run.state.shm_dir) return;
  const uint64_t half_of_memory = ::sysconf(_SC_PHYS_PAGES) / 2 * process::page_size();  // A tmpfs's default.
  const uint64_t size = run.state.requested.shm.value_or(run.state.memory.value_or(half_of_memory));
  ShmDir shm_dir{.is_tmpfs =
                     shm::make_dir(run.shm_path(), std::min(size, run.state.caps.shm.value_or(size)))};
  shm_dir.has_huge_pages = shm_dir.is_tmpfs && shm::offer_huge_pages(run.shm_path());
  run.state.shm_dir = shm_dir;
  run.save();
}

std::string provide_ipc_namespace(Run& run) {
  if (!run.state.has_ipc_namespace) {
    shm::make_ipc_namespace(run.ipc_path(), run.state.memory);
    run.state.has_ipc_namespace = true;
    run.save();
  }
  if (!is_in_view(run)) {
    sys::refuse(
        "the IPC namespace of job {} is where only the engine that made it can join it; use that engine",
        sys::quote(run.state.job));
  }
  return run.ipc_path();
}

bool is_in_view(const Run& run, const std::string& root) {
  return is_shm_dir_in_view(run, root) &&
         (!run.state.has_ipc_namespace || shm::is_mounted(root + run.ipc_path()));
}

void refuse_unless_shm_dir_is_in_view(const Run& run) {
  if (!is_shm_dir_in_view(run, "")) {
    sys::refuse(
        "the /dev/shm of job {} is mounted where only its engine sees it; start the job with `jobhook "
        "create` or `jobhook run`",
        sys::quote(run.state.job));
  }
}

void remove_shared_memory(const Run& run) {
  if (!run.dir().has("shm") && !run.dir().has("ipc")) return;
  shm::unmount(run.ipc_path());
  shm::unmount(run.shm_path());
  run.dir().remove("ipc");
  run.dir().remove_tree("shm");
}

}  // namespace jobhook::job
