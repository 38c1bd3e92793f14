#include "lib/job/shared_memory.h"

#include "lib/cgroup/counters.h"
#include "lib/job/gauge.h"
#include "lib/job/levels.h"
#include "lib/job/terms.h"
#include "lib/shm/area.h"
#include "lib/shm/segment.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

uint64_t area_size(const RunState& run) {
  const uint64_t half_of_memory = ::sysconf(_SC_PHYS_PAGES) / 2 * process::page_size();  // A tmpfs's default.
  return run.options.shm.value_or(run.memory.value_or(half_of_memory));
}

// Leaves out those that the run has, and refuses any that can't fit.
std::vector<config::Segment> plan_segments(const RunState& run, std::vector<config::Segment> wanted) {
  std::erase_if(wanted, [&](const config::Segment& segment) {
    const auto made = std::ranges::find(run.segments, segment.name, &config::Segment::name);
    if (made == run.segments.end() || *made == segment) return made != run.segments.end();
    sys::refuse(
        "job {} has a segment {} of {}, and this task asks for {}; give the same size, or leave it out",
        sys::quote(run.job), sys::quote(segment.name), size_text(made->size), size_text(segment.size));
  });
  uint64_t others = 0;
  for (const config::Segment& segment : run.segments) others += segment.size;
  for (const config::Segment& segment : wanted) {
    const auto refuse_above = [&](std::optional<uint64_t> room, const char* key) {
      if (!room || others + segment.size <= *room) return;
      sys::refuse("the segment {} of {}{} does not fit in {} of {}; raise that, or make the segment smaller",
                  sys::quote(segment.name), size_text(segment.size),
                  others > 0 ? fmt::format(", with {} of others,", size_text(others)) : "", key,
                  size_text(*room));
    };
    refuse_above(run.options.shm, "job.shm");
    refuse_above(run.memory, "job.memory");
    refuse_above(area_size(run), "the default job.shm");
    others += segment.size;
  }
  return wanted;
}

// The kernel answers a charge above the limit with an OOM kill, of this child if it can be helped.
void make_charged_segment(const Run& run, const config::Segment& segment) {
  constexpr uint64_t kChildsOwnMemory = uint64_t{1} << 20;
  const auto& tree = run.state.tree;
  const auto limit = limits_of(run.state).memory;
  const auto use = tree ? cgroup::read_memory(cgroup::Group::at(tree->job)) : std::nullopt;
  if (limit && use && use->without_cache() + segment.size + kChildsOwnMemory > *limit) {
    sys::refuse(
        "the segment {} of {} leaves no room in job.memory of {}, of which {} is in use; raise that, or make "
        "the segment smaller",
        sys::quote(segment.name), size_text(segment.size), size_text(*limit),
        size_text(use->without_cache()));
  }
  const std::string area = area_path(run);
  if (sys::exists(area + "/" + segment.name)) {
    sys::refuse("the job's /dev/shm already has a file {}; give the segment another name",
                sys::quote(segment.name));
  }
  // A process can't be in the job's own level, which has others beneath it. systemd makes a scope for it.
  const bool needs_level = tree && tree->manager == cgroup::Manager::kDirectories;
  const std::string level = !tree ? "" : tree->job + (needs_level ? "/segments" : "");
  try {
    sys::run_in_child(
        "make the segment " + sys::quote(segment.name), 90s,
        [&] {
          sys::try_write_kernel_file("/proc/self/oom_score_adj", "1000");
          shm::make_segment(area, segment.name, segment.size);
        },
        [&](pid_t child) {
          if (tree) Levels{run}.attach(level, {child});
        });
  } catch (const sys::Error&) {
    shm::remove_segment(area, segment.name);
    throw;
  }
  if (needs_level) Levels{run}.remove(level);
}

}  // namespace

std::string area_path(const Run& run) { return run.dir().path("shm"); }

void provide_shared_memory(const Context& context, Run& run, const Applicant& applicant, bool began_run,
                           const Origin& origin) {
  std::vector<config::Segment> wanted = applicant.request.segments;
  for (const config::Segment& segment : began_run ? config::parse_request(context.settings.defaults).segments
                                                  : std::vector<config::Segment>{}) {
    if (std::ranges::count(wanted, segment.name, &config::Segment::name) == 0) wanted.push_back(segment);
  }
  wanted = plan_segments(run.state, std::move(wanted));
  if (!run.state.area && (run.state.options.shm || !wanted.empty())) {
    const uint64_t size = area_size(run.state);
    run.state.area = {size, shm::make_area(area_path(run), size)};
    run.save();
  }
  if (run.state.area && run.state.area->is_tmpfs && !shm::is_mounted(area_path(run))) {
    sys::refuse(
        "the /dev/shm of job {} is mounted where only its engine sees it; start the job with `jobhook "
        "create` or `jobhook run`",
        sys::quote(run.state.job));
  }
  if (!wanted.empty()) ensure_tree(context, run, origin);
  for (const config::Segment& segment : wanted) {
    make_charged_segment(run, segment);
    run.state.segments.push_back(segment);
    run.save();
  }
}

void remove_shared_memory(const Run& run) {
  if (!run.dir().has("shm")) return;
  shm::unmount_area(area_path(run));
  run.dir().remove_tree("shm");
}

}  // namespace jobhook::job
