#pragma once

#include <cstdint>
#include <string>

namespace jobhook::shm {

// Makes the file that shm_open("/NAME") finds, with all its pages, which are charged to the caller's cgroup.
// A shortage is then an error now rather than a bus error later.
void make_segment(const std::string& area, const std::string& name, uint64_t size);
void remove_segment(const std::string& area, const std::string& name);

}  // namespace jobhook::shm
