#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/sys/json.h"

// Segments in a job's /dev/shm, made by the code that workloads link. A sysv one is in the caller's IPC
// namespace. Back ends are "auto", "posix", "hugetlb" and "sysv".
namespace jobhook::shm {

struct SegmentFile {
  std::string name;
  uint64_t size = 0;
  std::string backend;
};
JOBHOOK_JSON(SegmentFile, name, size, backend)

// Reserves all its pages, which are charged to the caller's cgroup.
SegmentFile make_segment(const std::string& path, const SegmentFile& wanted);

// By name. Any file that is not empty is a posix segment.
std::vector<SegmentFile> list_segments(const std::string& path, bool with_sysv);

// Returns whether there was one. Without `with_sysv`, a name that claims to be one goes, and nothing else.
bool remove_segment(const std::string& path, const std::string& name, bool with_sysv);

}  // namespace jobhook::shm
