#include "lib/shm/segment.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/sys/error.h"
#include "lib/sys/fd.h"
#include "lib/sys/text.h"

namespace jobhook::shm {

void make_segment(const std::string& area, const std::string& name, uint64_t size) {
  // Exclusive, since a container that is already running can put a link there.
  const sys::Fd file{::open((area + "/" + name).c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  // Only the job sees it, and its containers may run as any user.
  if (!file || ::fchmod(file.get(), DEFFILEMODE) != 0) sys::fail_errno("create {}", sys::quote(name));
  if (TEMP_FAILURE_RETRY(::fallocate(file.get(), 0, 0, static_cast<off_t>(size))) != 0)
    sys::fail_errno("reserve its pages");
}

void remove_segment(const std::string& area, const std::string& name) {
  if (::unlink((area + "/" + name).c_str()) != 0 && errno != ENOENT)
    sys::fail_errno("remove the segment {}", sys::quote(name));
}

}  // namespace jobhook::shm
