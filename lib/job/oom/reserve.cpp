#include "lib/job/oom/reserve.h"

#include <sys/mman.h>

#include <cstddef>

namespace jobhook::job {
namespace {

constexpr size_t kReserveSize = size_t{256} << 10;

}  // namespace

void MemoryReserve::fill() {
  if (pages_) return;
  // Not from the heap, which may keep what is freed.
  void* pages = ::mmap(nullptr, kReserveSize, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages != MAP_FAILED) pages_.reset(pages);
}

void MemoryReserve::Unmap::operator()(void* pages) const { ::munmap(pages, kReserveSize); }

}  // namespace jobhook::job
