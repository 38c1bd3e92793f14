// heir PID: starts a child with that pid, which blocks every signal that it can, and sleeps for ten minutes.
// Needs root. Unlike ns_last_pid, this lets no other process take the pid first.
#include <err.h>
#include <errno.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: heir PID");
    pid_t wanted = atoi(argv[1]);
    struct clone_args options = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    long child;
    // The kernel frees a pid a moment after its process has left /proc.
    for (int tries = 3000; (child = syscall(SYS_clone3, &options, sizeof options)) < 0; usleep(10000)) {
        if (errno != EEXIST || --tries == 0) err(1, "clone3");
    }
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sleep(600);
    }
    wait(NULL);
    return 0;
}
