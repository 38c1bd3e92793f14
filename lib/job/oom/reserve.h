#pragma once

#include <memory>

namespace jobhook::job {

// A watcher that is itself under the limit wakes as memory runs out, and each file that it then opens needs
// a little more. If the victim has begun to exit but is not yet freed, the kernel may kill a second process
// for that. So the watcher holds some memory in calm times, and gives it up before it reads anything.
class MemoryReserve {
 public:
  void fill();
  void release() { pages_.reset(); }

 private:
  struct Unmap {
    void operator()(void* pages) const;
  };
  std::unique_ptr<void, Unmap> pages_;
};

}  // namespace jobhook::job
