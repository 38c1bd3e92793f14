#pragma once

/* Between the plugin in slurmstepd and the `jobhook slurm-step` that it starts for each step. */

#include <stdint.h> /* NOLINT(modernize-deprecated-headers): it is C too. */

/* `jobhook install slurm` writes Slurm's release there, as in "24.11". */
#define JOBHOOK_SLURM_RELEASE_FILE "/etc/jobhook/slurm-release"

enum {
  /* The plugin sends a jobhook_step_end, and gets a byte back once that is recorded. When the step has no
   * more to say, the plugin shuts its side down, and waits for jobhook to close the other. */
  JOBHOOK_STEP_CHANNEL = 3,
  /* A file of sections, each a count and that many strings, and all ended by NULs: the fields below, the
   * user's groups, the tasks' pids, the command, and the environment. */
  JOBHOOK_STEP_DESCRIPTION = 4,
  /* A batch script's process sends two datagrams: its restart count as text, and its standard error. */
  JOBHOOK_STEP_OUTPUT = 5
};

enum {
  JOBHOOK_STEP_UID,
  JOBHOOK_STEP_GID,
  JOBHOOK_STEP_JOB,
  JOBHOOK_STEP_NAME, /* Its number, "batch" or "interactive". */
  JOBHOOK_STEP_NODE, /* This node's place among the step's. */
  JOBHOOK_STEP_CPUS,
  JOBHOOK_STEP_CGROUPS, /* The text of /proc/PID/cgroup for one of its tasks. */
  JOBHOOK_STEP_FIELDS
};

struct jobhook_step_end {
  int64_t wait_status; /* The worst of its tasks' on this node. */
  /* Of the processes that slurmstepd has reaped. */
  int64_t user_microseconds;
  int64_t system_microseconds;
};
