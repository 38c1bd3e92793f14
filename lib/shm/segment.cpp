#include "lib/shm/segment.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <utility>

#include "lib/segment/directory.h"
#include "lib/sys/dir.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::shm {
namespace {

// In the order of enum jobhook_backend.
constexpr std::array<std::string_view, 4> kBackends{"auto", "posix", "hugetlb", "sysv"};

sys::Dir open_shm_dir(const std::string& path) {
  auto dir = sys::Dir::open(path);
  if (!dir) sys::fail("the job's /dev/shm, {}, has gone", path);
  return std::move(*dir);
}

SegmentFile describe(const jobhook_segment& segment) {
  return {segment.name, segment.size, std::string{kBackends.at(segment.backend)}};
}

// A container can write any link there, and must not have jobhook follow it into the host's IPC namespace.
bool open_segment(const sys::Dir& dir, const std::string& name, bool with_sysv, jobhook_segment& segment) {
  return jobhook_segment_open_at(dir.fd(), &segment, name.c_str()) == 0 &&
         (with_sysv || segment.backend != JOBHOOK_BACKEND_SYSV);
}

}  // namespace

SegmentFile make_segment(const std::string& path, const SegmentFile& wanted) {
  const auto backend =
      static_cast<jobhook_backend>(std::ranges::find(kBackends, wanted.backend) - kBackends.begin());
  jobhook_segment segment{};
  // Only the job sees it, and its containers may run as any user.
  if (jobhook_segment_create_at(open_shm_dir(path).fd(), DEFFILEMODE, &segment, wanted.name.c_str(),
                                wanted.size, backend) == 0) {
    return describe(segment);
  }
  const int cause = errno;
  const std::string name = sys::quote(wanted.name);
  if (cause == EEXIST)
    sys::refuse("the job's /dev/shm already has {}; unlink it, or give the segment another name", name);
  if (cause == ENOSPC && backend == JOBHOOK_BACKEND_HUGETLB) {
    sys::refuse("too few huge pages are free for the segment {}; raise vm.nr_hugepages, or use posix", name);
  }
  if (cause == ENOSPC)
    sys::refuse("the job's /dev/shm has no room left for the segment {}; raise job.shm, or free some", name);
  sys::fail("{}", std::strerror(cause));
}

std::vector<SegmentFile> list_segments(const std::string& path, bool with_sysv) {
  const sys::Dir dir = open_shm_dir(path);
  std::vector<std::string> names = dir.names();
  std::ranges::sort(names);
  std::vector<SegmentFile> segments;
  for (const std::string& name : names) {
    if (jobhook_segment segment{}; open_segment(dir, name, with_sysv, segment))
      segments.push_back(describe(segment));
  }
  return segments;
}

bool remove_segment(const std::string& path, const std::string& name, bool with_sysv) {
  const sys::Dir dir = open_shm_dir(path);
  const bool was_there = dir.has(name);
  if (jobhook_segment segment{}; open_segment(dir, name, with_sysv, segment)) {
    if (jobhook_segment_unlink_at(dir.fd(), &segment) != 0)
      sys::fail_errno("unlink the segment {}", sys::quote(name));
  } else {
    dir.remove(name);  // One whose making was cut short.
  }
  return was_there;
}

}  // namespace jobhook::shm
