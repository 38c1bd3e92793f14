#include "lib/job/engines/service.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <csignal>
#include <cstdlib>
#include "lib/job/engines/clients.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/poll.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::job {

void refuse_unless_service_can_start(bool runs_as_other_user) {
  if (runs_as_other_user)
    sys::refuse("--engine-socket podman would give the command root's podman; leave out --sudo or --run-as");
  if (!sys::find_program("podman", sys::environment_variable("PATH")))
    sys::refuse("--engine-socket podman needs podman on PATH; install it");
}

void become_service(int listener) {
  constexpr int kFirstActivatedFd = 3;
  // The job's warnings are for its programs.
  sigset_t signals;
  ::sigfillset(&signals);
  ::sigdelset(&signals, SIGTERM);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);  // In case the job fails to start.
  record::attempt([&] {
    sys::detach_from_caller({listener});
    while (!sys::poll_until(listener, POLLIN, sys::now() + 24h)) {
    }
    ::prctl(PR_SET_PDEATHSIG, 0);
    ::dup2(listener, kFirstActivatedFd);
    for (int fd = 0; fd <= kFirstActivatedFd; ++fd) ::fcntl(fd, F_SETFD, 0);
    for (const timespec at_once{}; ::sigtimedwait(&signals, nullptr, &at_once) > 0;) {
    }
    ::sigprocmask(SIG_UNBLOCK, &signals, nullptr);
    ::setenv("LISTEN_FDS", "1", 1);
    ::setenv("LISTEN_PID", std::to_string(::getpid()).c_str(), 1);
    ::unsetenv(kContainerHost);
    // It serves the socket that it is given in systemd's way.
    std::vector<std::string> command{"podman", "system", "service", "--time=0"};
    ::execvp(command.front().c_str(), sys::argv_of(command).data());
    sys::fail_errno("run podman");
  });
  ::_exit(1);
}

}  // namespace jobhook::job
