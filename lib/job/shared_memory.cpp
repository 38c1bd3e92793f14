#include "lib/job/shared_memory.h"

#include "lib/job/segments.h"
#include "lib/process/meter.h"
#include "lib/shm/area.h"
#include "lib/shm/ipc.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::job {

void provide_area(Run& run) {
  if (run.state.area) return;
  const uint64_t half_of_memory = ::sysconf(_SC_PHYS_PAGES) / 2 * process::page_size();  // A tmpfs's default.
  const uint64_t size = run.state.options.shm.value_or(run.state.memory.value_or(half_of_memory));
  Area area{.is_tmpfs = shm::make_area(area_path(run), size)};
  area.has_huge_pages = area.is_tmpfs && shm::offer_huge_pages(area_path(run));
  run.state.area = area;
  run.save();
}

std::string provide_ipc_namespace(Run& run) {
  if (!run.state.has_ipc_namespace) {
    shm::make_ipc_namespace(ipc_path(run), run.state.memory);
    run.state.has_ipc_namespace = true;
    run.save();
  }
  if (!is_in_view(run)) {
    sys::refuse(
        "the IPC namespace of job {} is where only the engine that made it can join it; use that engine",
        sys::quote(run.state.job));
  }
  return ipc_path(run);
}

bool is_in_view(const Run& run, const std::string& root) {
  const bool sees_area =
      !run.state.area || !run.state.area->is_tmpfs || shm::is_mounted(root + area_path(run));
  return sees_area && (!run.state.has_ipc_namespace || shm::is_mounted(root + ipc_path(run)));
}

void provide_shared_memory(const Context& context, Run& run, const Applicant& applicant, bool began_run,
                           const Origin& origin) {
  std::vector<config::Segment> wanted = applicant.request.segments;
  if (began_run) {
    for (const config::Segment& segment : config::parse_request(context.settings.defaults).segments) {
      if (std::ranges::count(wanted, segment.name, &config::Segment::name) == 0) wanted.push_back(segment);
    }
  }
  // Every task of a job may name the segments that it needs.
  std::erase_if(wanted,
                [&](const config::Segment& segment) { return sys::has(run.state.segments, segment); });
  refuse_unless_segments_fit(run.state, wanted);
  if (run.state.options.shm || run.state.options.shares_ipc || !wanted.empty()) provide_area(run);
  if (run.state.area && run.state.area->is_tmpfs && !shm::is_mounted(area_path(run))) {
    sys::refuse(
        "the /dev/shm of job {} is mounted where only its engine sees it; start the job with `jobhook "
        "create` or `jobhook run`",
        sys::quote(run.state.job));
  }
  if (!wanted.empty()) ensure_tree(context, run, origin);
  for (const config::Segment& segment : wanted) add_segment(run, segment);
}

void remove_shared_memory(const Run& run) {
  shm::unmount(ipc_path(run));
  shm::unmount(area_path(run));
  run.dir().remove("ipc");
  run.dir().remove_tree("shm");
}

}  // namespace jobhook::job
