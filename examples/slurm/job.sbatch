#!/bin/sh
#SBATCH --ntasks=2
#SBATCH --mem=512M
#SBATCH --time=10
#
# Rootless podman containers that stay within the Slurm job's memory and CPUs, and end on scancel.
# Once, on each node or in a shared home: run `jobhook install podman`, and put {"detect": ["slurm"]} in
# /etc/jobhook/config.json or ~/.config/jobhook/config.json.
set -eu

srun podman run --rm --network=none "${IMAGE:-busybox}" echo hello
jobhook report "slurm-$SLURM_JOB_ID"
jobhook check "slurm-$SLURM_JOB_ID"
