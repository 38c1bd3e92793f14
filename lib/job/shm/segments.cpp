#include "lib/job/shm/segments.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/cgroup/memory_use.h"
#include "lib/config/units.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/engines/facts.h"
#include "lib/job/engines/programs.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/admission.h"
#include "lib/job/shm/shared_memory.h"
#include "lib/job/usage/observer.h"
#include "lib/process/meter.h"
#include "lib/shm/dir.h"
#include "lib/shm/ipc.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// A watcher is a fork of the hook that made the mounts.
pid_t watcher_with_view(const Run& run) {
  for (const pid_t pid : process::all_pids()) {
    const auto stat = process::read_stat(pid);
    if (stat && stat->name == kWatcherName && is_in_view(run, process::proc_path(pid, "root"))) return pid;
  }
  sys::refuse("the shared memory of job {} is mounted where only its engine sees it; {}",
              sys::quote(run.state.job), kToEnterEnginesMounts);
}

// Runs `work` in a child that has the job's view of its segments. Returns those that it gives.
std::vector<shm::SegmentFile> in_job(const Run& run, const std::string& purpose,
                                     const std::function<std::vector<shm::SegmentFile>()>& work,
                                     const std::function<void(pid_t)>& prepare = {}) {
  const auto viewer = is_in_view(run) ? std::nullopt : std::optional{watcher_with_view(run)};
  const sys::Fd answer{::memfd_create("segments", MFD_CLOEXEC)};
  if (!answer) sys::fail_errno("{}", purpose);
  const auto enter_and_work = [&] {
    // If memory runs out, this is the one to go.
    sys::try_write_kernel_file("/proc/self/oom_score_adj", "1000");
    if (viewer) shm::enter_view_of(*viewer);
    if (run.state.has_ipc_namespace) shm::enter_ipc_namespace(run.ipc_path());
    sys::write_all(answer.get(), sys::to_text(Json(work())), purpose);
  };
  sys::run_in_child(purpose, 90s, enter_and_work, prepare);
  ::lseek(answer.get(), 0, SEEK_SET);
  return Json::parse(sys::read_all(answer.get(), purpose)).get<std::vector<shm::SegmentFile>>();
}

// The kernel answers a charge above the limit with an OOM kill, not with an error.
void refuse_unless_memory_is_free(const Run& run, const config::Segment& segment) {
  constexpr uint64_t kChildsOwnMemory = uint64_t{1} << 20;
  const auto limit = job_limits(run.state).memory;
  if (segment.backend == "hugetlb" || !limit) return;
  const auto use =
      run.state.tree ? cgroup::read_memory(cgroup::Cgroup::at(run.state.tree->job)) : std::nullopt;
  // The job's cgroup, if it has one, lacks the tasks that are sampled.
  const uint64_t used = std::max(use ? use->without_cache() : 0, measure(run).total.used);
  if (used + segment.size + kChildsOwnMemory <= *limit) return;
  sys::refuse(
      "the segment {} of {} leaves no room in job.memory of {}, of which {} is in use; raise that, or make "
      "the segment smaller",
      sys::quote(segment.name), config::size_text(segment.size), config::size_text(*limit),
      config::size_text(used));
}

void prepare_backend(Run& run, const config::Segment& segment) {
  if (segment.backend == "hugetlb" && !run.state.shm_dir.value().has_huge_pages) {
    sys::refuse("the segment {} needs huge pages, and {}, or use posix", sys::quote(segment.name),
                run.user().is_root() ? "the host had none when the job started; set vm.nr_hugepages first"
                                     : "only root can mount a hugetlbfs for a job; run it as root");
  }
  if (segment.backend != "sysv" || run.state.has_ipc_namespace) return;
  if (!run.state.shares_ipc) {
    sys::refuse("the sysv segment {} needs an IPC namespace; start job {} with job.ipc=shared",
                sys::quote(segment.name), sys::quote(run.state.job));
  }
  provide_ipc_namespace(run);
}

bool remove_from_dir(const Run& run, const std::string& name) {
  return !in_job(run, "unlink the segment " + sys::quote(name), [&] {
            return std::vector<shm::SegmentFile>(
                shm::remove_segment(run.shm_path(), name, run.state.has_ipc_namespace) ? 1 : 0);
          }).empty();
}

}  // namespace

void refuse_unless_segments_fit(const RunState& run, const std::vector<config::Segment>& wanted) {
  uint64_t in_dir = 0;
  uint64_t in_memory = 0;
  const auto count = [&](const config::Segment& segment) {
    if (segment.backend != "hugetlb") in_memory += segment.size;
    if (segment.backend == "posix") in_dir += segment.size;
  };
  std::ranges::for_each(run.segments, count);
  for (const config::Segment& segment : wanted) {
    if (const auto made = std::ranges::find(run.segments, segment.name, &config::Segment::name);
        made != run.segments.end()) {
      sys::refuse(
          "job {} already has a {} segment {} of {}, so it can't have a {} one of {}; use that one, or "
          "another name",
          sys::quote(run.job), made->backend, sys::quote(segment.name), config::size_text(made->size),
          segment.backend, config::size_text(segment.size));
    }
    count(segment);
    const auto refuse_above = [&](uint64_t total, std::optional<uint64_t> room, const char* key) {
      if (!room || total <= *room) return;
      sys::refuse("the segment {} of {}{} does not fit in {} of {}; raise that, or make the segment smaller",
                  sys::quote(segment.name), config::size_text(segment.size),
                  total > segment.size
                      ? fmt::format(", with {} of others,", config::size_text(total - segment.size))
                      : "",
                  key, config::size_text(*room));
    };
    refuse_above(in_dir, run.requested.shm, "job.shm");
    if (segment.backend == "hugetlb") continue;
    refuse_above(in_memory, run.memory, "job.memory");
    refuse_above(in_memory, ::sysconf(_SC_PHYS_PAGES) * process::page_size(), "this host's memory");
  }
}

void add_segment(Run& run, const config::Segment& segment) {
  prepare_backend(run, segment);
  refuse_unless_memory_is_free(run, segment);
  // A process can't be in the job's own level, which has others beneath it. systemd makes a scope for it.
  const auto& tree = run.state.tree;
  const bool needs_level = tree && tree->manager == cgroup::Manager::kDirectories;
  const std::string level = !tree ? "" : tree->job + (needs_level ? "/segments" : "");
  shm::SegmentFile made;
  try {
    made = in_job(
               run, "make the segment " + sys::quote(segment.name),
               [&] {
                 return std::vector{
                     shm::make_segment(run.shm_path(), {segment.name, segment.size, segment.backend})};
               },
               [&](pid_t child) {
                 if (tree) Levels{run}.attach(level, {child});
               })
               .front();
  } catch (const sys::Error& error) {
    if (error.code() == EINTR) remove_from_dir(run, segment.name);  // Its maker was killed.
    throw;
  }
  if (needs_level) Levels{run}.remove(level);
  run.state.segments.push_back(segment);
  const record::SegmentMade event{made.name, made.size, made.backend};
  run.state.is_recorded ? run.record(event) : run.state.unrecorded_segments.push_back(event);
  run.save();
}

void create_segment(const Context& context, Run& run, const config::Segment& segment) {
  const sys::Lock lock = run.lock();
  if (run.state.is_ending)
    sys::refuse("job {} is ending; make the segment in one that is running", sys::quote(run.state.job));
  const auto is_container = [](const Task& task) {
    return task.is<Container>() || (task.is<Reservation>() && std::get<Reservation>(task.role).is_container);
  };
  // A container that is already running has a /dev/shm of its own, and would never see the segment.
  if (!run.state.shm_dir && std::ranges::any_of(run.tasks(), is_container)) {
    sys::refuse("the containers of job {} share no /dev/shm; start the job with job.shm",
                sys::quote(run.state.job));
  }
  // Workloads unlink segments too.
  const std::vector<shm::SegmentFile> present = list_segments(run);
  std::erase_if(run.state.segments, [&](const config::Segment& known) {
    return std::ranges::count(present, known.name, &shm::SegmentFile::name) == 0;
  });
  refuse_unless_segments_fit(run.state, {segment});
  provide_shm_dir(run);
  if (!run.state.tree && is_in_view(run))
    ensure_tree(inspect_host(context), run, inspect_origin(cgroup::Path::own()));
  add_segment(run, segment);
  run.notify_leader();
}

std::vector<shm::SegmentFile> list_segments(const Run& run) {
  if (!run.state.shm_dir) return {};
  return in_job(run, "list the segments",
                [&] { return shm::list_segments(run.shm_path(), run.state.has_ipc_namespace); });
}

void unlink_segment(Run& run, const std::string& name) {
  const sys::Lock lock = run.lock();
  std::vector<std::string> names;
  for (const shm::SegmentFile& segment : list_segments(run)) names.push_back(segment.name);
  if (!sys::has(names, name) || !remove_from_dir(run, name)) {
    sys::refuse("job {} has no segment {}{}", sys::quote(run.state.job), sys::quote(name),
                names.empty() ? "; `jobhook segment create` makes one" : sys::did_you_mean(name, names));
  }
  std::erase_if(run.state.segments, [&](const config::Segment& segment) { return segment.name == name; });
  run.save();
}

}  // namespace jobhook::job
