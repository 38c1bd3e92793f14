#!/bin/sh
#SBATCH --ntasks=2
#SBATCH --mem=512M
#SBATCH --time=10
#
# Rootless podman containers that stay within the Slurm job's memory, CPUs and devices, and end on scancel.
# This is for a cluster with no `jobhook install slurm`.
# Once, on each node or in a shared home: run `jobhook install podman`, and put {"detect": ["slurm"]} in
# /etc/jobhook/config.json or ~/.config/jobhook/config.json.
set -u

# These are the login node's. podman fails if the folder is not on this node too.
[ -d "${XDG_RUNTIME_DIR-}" ] || unset XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS

# With no cgroup of its own, a container stays in Slurm's.
srun jobhook run --check -- podman run --rm --cgroups=disabled --network=none "${IMAGE:-busybox}" echo hello
status=$?

jobhook report "slurm-$SLURM_JOB_ID"
exit "$status"
