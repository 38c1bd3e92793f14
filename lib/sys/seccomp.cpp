#include "lib/sys/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "lib/sys/error.h"

namespace jobhook::sys {

void confine() {
  static bool confined = false;
  if (confined) return;
  // libseccomp compiles policy/seccomp_policy.cpp into this when jobhook is built.
  auto instructions = std::to_array<sock_filter>({
#include "seccomp_program.inc"
  });
  const sock_fprog program{.len = static_cast<unsigned short>(instructions.size()),
                           .filter = instructions.data()};
  // ENOSYS is a kernel without seccomp, or this very filter already in place.
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) != 0 &&
       errno != ENOSYS)) {
    fail_errno("confine jobhook with seccomp");
  }
  confined = true;
}

}  // namespace jobhook::sys
