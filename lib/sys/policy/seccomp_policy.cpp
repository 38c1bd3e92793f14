// seccomp_policy OUTPUT: compiles the filter for hooks and watchers, and writes it as C++ initializers.
// Done once by the build, because compiling it takes longer than all the rest of a hook call.
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <initializer_list>
#include <sstream>
#include <string>

namespace {

// Some of these exist only on some architectures.
constexpr const char* kAllowed =
    // Files.
    "read readv pread64 write writev close close_range open openat openat2 lseek fcntl flock dup dup2 dup3 "
    "pipe2 stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 getdents64 readlink "
    "readlinkat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 mknodat fchmod ftruncate "
    "fallocate chdir fchdir chmod fchmodat getcwd umask "
    // Memory and the C library.
    "brk mmap munmap mremap mprotect madvise futex getrandom set_robust_list rseq uname sysinfo prlimit64 "
    // Waiting.
    "poll ppoll eventfd2 signalfd4 inotify_init1 inotify_add_watch nanosleep clock_nanosleep clock_gettime "
    "gettimeofday alarm setitimer sched_yield restart_syscall rt_sigaction rt_sigprocmask rt_sigreturn "
    // Processes.
    "wait4 waitid exit exit_group kill tgkill pidfd_open pidfd_send_signal setsid prctl getpid gettid "
    "getppid getuid geteuid getgid getegid setfsuid setfsgid setpriority sched_getaffinity sched_setaffinity "
    "kcmp sched_getattr sched_setattr "
    // Giving up root, to write to another user's job.
    "getgroups setgroups setresgid setresuid "
    // Shared memory.
    "mount umount2 open_tree move_mount setns memfd_create symlinkat shmget shmat shmdt shmctl lsetxattr "
    // systemd.
    "bind connect sendmsg recvmsg sendto getsockopt setsockopt getsockname getpeername "
    // Looking up groups through systemd, sssd or nslcd.
    "recvfrom timerfd_create timerfd_settime "
    // liblttng-ctl.
    "shutdown epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    // Tracing.
    "perf_event_open fsopen fsconfig fsmount pwrite64 listen accept4";

// Older releases of libseccomp don't know it by name.
constexpr int kProcessMrelease = 448;

// The families of requests on perf events, namespace descriptors and pidfds.
constexpr unsigned kPerfIoctls = 0x2400;
constexpr unsigned kNamespaceIoctls = 0xb700;
constexpr unsigned kPidfdIoctls = 0xff00;
constexpr unsigned kIoctlFamilyMask = 0xff00;
constexpr unsigned kNewNamespaces =
    CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

bool allow(scmp_filter_ctx filter, const std::string& name,
           std::initializer_list<scmp_arg_cmp> arguments = {}) {
  const int call = seccomp_syscall_resolve_name(name.c_str());
  return call != __NR_SCMP_ERROR &&
         seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, static_cast<unsigned>(arguments.size()),
                                arguments.begin()) == 0;
}

bool add_rules(scmp_filter_ctx filter) {
  std::istringstream names{kAllowed};
  for (std::string name; names >> name;) {
    if (!allow(filter, name)) return false;
  }
  return seccomp_rule_add(filter, SCMP_ACT_ALLOW, kProcessMrelease, 0) == 0 &&
         allow(filter, "socket", {{0, SCMP_CMP_EQ, AF_UNIX, 0}}) &&
         allow(filter, "socketpair", {{0, SCMP_CMP_EQ, AF_UNIX, 0}}) &&
         allow(filter, "socket", {{0, SCMP_CMP_EQ, AF_NETLINK, 0}, {2, SCMP_CMP_EQ, NETLINK_SOCK_DIAG, 0}}) &&
         allow(filter, "bpf", {{0, SCMP_CMP_EQ, BPF_PROG_QUERY, 0}}) &&
         // To hold a process. No request that reads or changes one is allowed.
         allow(filter, "ptrace", {{0, SCMP_CMP_EQ, PTRACE_SEIZE, 0}, {3, SCMP_CMP_EQ, 0, 0}}) &&
         allow(filter, "ptrace", {{0, SCMP_CMP_EQ, PTRACE_INTERRUPT, 0}}) &&
         allow(filter, "unshare", {{0, SCMP_CMP_EQ, CLONE_NEWIPC, 0}}) &&
         allow(filter, "clone", {{0, SCMP_CMP_MASKED_EQ, kNewNamespaces, 0}}) &&
         allow(filter, "ioctl", {{1, SCMP_CMP_MASKED_EQ, kIoctlFamilyMask, kPerfIoctls}}) &&
         allow(filter, "ioctl", {{1, SCMP_CMP_MASKED_EQ, kIoctlFamilyMask, kNamespaceIoctls}}) &&
         allow(filter, "ioctl", {{1, SCMP_CMP_MASKED_EQ, kIoctlFamilyMask, kPidfdIoctls}});
}

}  // namespace

int main(int argc, char** argv) {
  constexpr unsigned kBinaryTree = 2;
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
  const int program = ::memfd_create("program", MFD_CLOEXEC);
  const bool compiled = argc == 2 && filter != nullptr && program >= 0 &&
                        seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, kBinaryTree) == 0 &&
                        add_rules(filter) && seccomp_export_bpf(filter, program) == 0 &&
                        ::lseek(program, 0, SEEK_SET) == 0;
  seccomp_release(filter);
  if (!compiled) return 1;

  std::ofstream output{argv[1]};
  for (sock_filter step{}; ::read(program, &step, sizeof step) == sizeof step;) {
    output << '{' << step.code << ", " << int{step.jt} << ", " << int{step.jf} << ", " << step.k << "U},\n";
  }
  return output.flush() ? 0 : 1;
}
