/* A SPANK plugin, which slurmstepd loads. It starts a jobhook for each step, and tells that how the step has
 * ended. No failure here fails a job, and each of the two waits is bounded. */

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "protocol.h"

/* This part of Slurm's interface is the same in every release, so one build serves them all. */
typedef struct spank_handle* spank_t;
int spank_remote(spank_t spank);
int spank_get_item(spank_t spank, int item, ...);
int spank_getenv(spank_t spank, const char* name, char* value, int size);
enum {
  ITEM_UID = 0,
  ITEM_GID = 1,
  ITEM_JOB = 2,
  ITEM_STEP = 3,
  ITEM_NODE = 5,
  ITEM_LOCAL_TASKS = 6,
  ITEM_CPUS = 8,
  ITEM_ARGUMENTS = 9,
  ITEM_ENVIRONMENT = 10,
  ITEM_EXIT_STATUS = 13,
  ITEM_PID = 14,
  ITEM_GROUPS = 19
};
static const uint32_t interactive_step = 0xfffffffa, batch_step = 0xfffffffb;

const char plugin_name[] = "jobhook";
const char plugin_type[] = "spank";
const unsigned spank_plugin_version = 1;
/* Slurm loads only a plugin that names its own release. */
unsigned plugin_version;

__attribute__((constructor)) static void read_release(void) {
  FILE* file = fopen(JOBHOOK_SLURM_RELEASE_FILE, "re");
  unsigned year = 0, month = 0;
  if (file == NULL) return;
  if (fscanf(file, "%3u.%2u", &year, &month) == 2) plugin_version = year << 16 | month << 8;
  fclose(file);
}

enum { PATIENCE_MS = 5000 };

static uint32_t step, tasks, forked, exited;
static pid_t* pids;
static int channel = -1, output[2] = {-1, -1};
static struct jobhook_step_end end;

static void close_and_forget(int* fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Returns whether jobhook has sent a byte or hung up in time. */
static int await_jobhook(void) {
  struct pollfd waited = {channel, POLLIN, 0};
  char byte;
  for (int64_t deadline = now_ms() + PATIENCE_MS, left; (left = deadline - now_ms()) > 0;) {
    if (poll(&waited, 1, (int)left) > 0) return recv(channel, &byte, 1, MSG_DONTWAIT) >= 0;
  }
  return 0;
}

static void add_children_time(int sign) {
  struct rusage used;
  getrusage(RUSAGE_CHILDREN, &used);
  end.user_microseconds += sign * (used.ru_utime.tv_sec * 1000000 + used.ru_utime.tv_usec);
  end.system_microseconds += sign * (used.ru_stime.tv_sec * 1000000 + used.ru_stime.tv_usec);
}

static void put_number(FILE* file, unsigned number) { fprintf(file, "%u%c", number, 0); }

static void put_strings(FILE* file, char** strings) {
  unsigned count = 0;
  while (strings != NULL && strings[count] != NULL) ++count;
  put_number(file, count);
  for (unsigned i = 0; i < count; ++i) fprintf(file, "%s%c", strings[i], 0);
}

/* The task has yet to run, so it is there to be read. */
static void put_cgroups(FILE* file, pid_t task) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/cgroup", task);
  FILE* cgroups = fopen(path, "re");
  for (int byte; cgroups != NULL && (byte = getc(cgroups)) != EOF;) putc(byte, file);
  if (cgroups != NULL) fclose(cgroups);
  putc(0, file);
}

static void describe_step(spank_t spank, FILE* file) {
  uint32_t uid = 0, gid = 0, job = 0, node = 0;
  uint16_t cpus = 0;
  gid_t* groups = NULL;
  int group_count = 0, argument_count = 0;
  char **arguments = NULL, **environment = NULL;
  if (spank_get_item(spank, ITEM_UID, &uid) != 0 || spank_get_item(spank, ITEM_GID, &gid) != 0 ||
      spank_get_item(spank, ITEM_JOB, &job) != 0)
    return;
  spank_get_item(spank, ITEM_NODE, &node);
  spank_get_item(spank, ITEM_CPUS, &cpus);
  spank_get_item(spank, ITEM_GROUPS, &groups, &group_count);
  spank_get_item(spank, ITEM_ARGUMENTS, &argument_count, &arguments);
  spank_get_item(spank, ITEM_ENVIRONMENT, &environment);

  put_number(file, JOBHOOK_STEP_FIELDS);
  put_number(file, uid);
  put_number(file, gid);
  put_number(file, job);
  if (step < interactive_step) {
    put_number(file, step);
  } else {
    fprintf(file, "%s%c", step == batch_step ? "batch" : "interactive", 0);
  }
  put_number(file, node);
  put_number(file, cpus);
  put_cgroups(file, pids[0]);
  put_number(file, (unsigned)group_count);
  for (int i = 0; i < group_count; ++i) put_number(file, groups[i]);
  put_number(file, tasks);
  for (uint32_t i = 0; i < tasks; ++i) put_number(file, (unsigned)pids[i]);
  put_strings(file, arguments);
  put_strings(file, environment);
}

/* Returns its pid, or -1. */
static pid_t spawn(char* program, const int descriptors[3]) {
  char command[] = "slurm-step";
  char* arguments[] = {program, command, NULL};
  int copies[3];
  pid_t pid = -1;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  /* Slurm's own may be the job's output. */
  for (int stream = 0; stream <= STDERR_FILENO; ++stream)
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  for (int i = 0; i < 3; ++i) {
    /* One may have the number that another is to get. */
    copies[i] = fcntl(descriptors[i], F_DUPFD_CLOEXEC, JOBHOOK_STEP_OUTPUT + 1);
    posix_spawn_file_actions_adddup2(&actions, copies[i], JOBHOOK_STEP_CHANNEL + i);
  }
  if (copies[0] < 0 || copies[1] < 0 || copies[2] < 0 ||
      posix_spawn(&pid, program, &actions, NULL, arguments, environ) != 0)
    pid = -1;
  posix_spawn_file_actions_destroy(&actions);
  for (int i = 0; i < 3; ++i) close_and_forget(&copies[i]);
  return pid;
}

static void start_jobhook(spank_t spank, char* program) {
  int ends[2], description = memfd_create("step", MFD_CLOEXEC);
  FILE* file = description < 0 ? NULL : fdopen(description, "w");
  if (file == NULL) return close_and_forget(&description);
  describe_step(spank, file);
  if (fflush(file) == 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
    channel = ends[0];
    /* jobhook forks and exits. slurmstepd reaps it with the tasks, and ignores an unknown child. */
    if (spawn(program, (const int[]){ends[1], description, output[0]}) < 0) close_and_forget(&channel);
    close(ends[1]);
  }
  fclose(file);
}

int slurm_spank_init(spank_t spank, int count, char** arguments) {
  (void)arguments;
  /* The other ids are of steps that run none of the user's programs. */
  if (spank_remote(spank) == 1 && count > 0 && spank_get_item(spank, ITEM_STEP, &step) == 0 &&
      step <= batch_step && spank_get_item(spank, ITEM_LOCAL_TASKS, &tasks) == 0 && tasks > 0 &&
      socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, output) == 0)
    pids = calloc(tasks, sizeof *pids);
  return 0;
}

/* In the task's own process, just before it runs its program. */
int slurm_spank_task_init(spank_t spank, int count, char** arguments) {
  (void)count, (void)arguments;
  if (pids == NULL || step != batch_step) return 0;
  /* Only now does the environment have it. */
  char restarts[16] = "0";
  spank_getenv(spank, "SLURM_RESTART_COUNT", restarts, sizeof restarts);
  send(output[1], restarts, strlen(restarts), MSG_DONTWAIT | MSG_NOSIGNAL);

  char byte = 0;
  /* Where Slurm's own messages go. If the job keeps its standard output apart, that may be data. */
  const int stream = STDERR_FILENO;
  union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof stream)];
  } control = {
      .header = {.cmsg_len = CMSG_LEN(sizeof stream), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  struct iovec data = {&byte, 1};
  const struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  memcpy(CMSG_DATA(&control.header), &stream, sizeof stream);
  sendmsg(output[1], &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  return 0;
}

int slurm_spank_task_post_fork(spank_t spank, int count, char** arguments) {
  (void)count;
  if (pids == NULL || forked == tasks) return 0;
  spank_get_item(spank, ITEM_PID, &pids[forked]);
  if (++forked < tasks) return 0;
  start_jobhook(spank, arguments[0]);
  close_and_forget(&output[0]);
  close_and_forget(&output[1]);
  add_children_time(-1);
  return 0;
}

static int64_t severity(int64_t status) {
  return WIFSIGNALED((int)status) ? 128 + WTERMSIG((int)status) : WEXITSTATUS((int)status);
}

/* The step's cgroup and its leftovers are still there. */
int slurm_spank_task_exit(spank_t spank, int count, char** arguments) {
  (void)count, (void)arguments;
  int status = 0;
  if (channel < 0) return 0;
  spank_get_item(spank, ITEM_EXIT_STATUS, &status);
  if (severity(status) > severity(end.wait_status)) end.wait_status = status;
  if (++exited < tasks) return 0;
  add_children_time(1);
  if (send(channel, &end, sizeof end, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 || !await_jobhook() ||
      step != batch_step)
    close_and_forget(&channel);
  return 0;
}

/* Slurm has written all that it has to say into the job's output. */
int slurm_spank_exit(spank_t spank, int count, char** arguments) {
  (void)spank, (void)count, (void)arguments;
  if (channel >= 0 && shutdown(channel, SHUT_WR) == 0) await_jobhook();
  close_and_forget(&channel);
  return 0;
}
