"""A real Slurm with two nodes, on the throwaway host."""

import functools
from pathlib import Path

from . import host
from .host import PATIENCE, ROOT, wait_for
from .jobhook import WRAPPER

RUNTIME = f"{WRAPPER} --root=/run/user/1000/slurm --cgroup-manager=disabled"
FILES = {
    "slurm.conf": """
        ClusterName=test
        SlurmctldHost=guest
        SlurmUser=root
        StateSaveLocation=/run/slurmctld
        SlurmdSpoolDir=/run/slurmd-%n
        SlurmdPidFile=/run/slurmd-%n.pid
        ProctrackType=proctrack/cgroup
        TaskPlugin=task/cgroup,task/affinity
        SelectType=select/cons_tres
        SelectTypeParameters=CR_Core_Memory
        KillWait=5
        MessageTimeout=60
        SchedulerParameters=batch_sched_delay=0
        NodeName=guest CPUs=2 RealMemory=1024 Port=6818
        NodeName=second NodeHostname=second NodeAddr=guest CPUs=2 RealMemory=1024 Port=6819
        PartitionName=main Nodes=guest Default=YES
        PartitionName=both Nodes=guest,second""",
    "cgroup.conf": """
        ConstrainCores=yes
        ConstrainRAMSpace=yes
        ConstrainSwapSpace=yes""",
    "oci.conf": f"""
        RunTimeRun="{RUNTIME} run --bundle %b %n.%u.%j.%s.%t"
        RunTimeQuery="{RUNTIME} state %n.%u.%j.%s.%t"
        RunTimeKill="{RUNTIME} kill -a %n.%u.%j.%s.%t"
        RunTimeDelete="{RUNTIME} delete --force %n.%u.%j.%s.%t" """,
}


@functools.cache
def start() -> None:
    for name, text in FILES.items():
        Path("/etc/slurm", name).write_text("".join(f"{line.strip()}\n" for line in text.splitlines()))
    # With 127.0.0.1 alone, Slurm can't resolve the host's name.
    ROOT.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    ROOT.run("mkdir", "-p", "/run/slurmctld", "/run/slurmd-guest", "/run/slurmd-second", "/run/munge")
    if host.SYSTEMD:
        ROOT.run("systemctl", "start", "munge")
        ROOT.run("slurmctld", stdout=None, stderr=None)  # Its unit would run it as another user.
        ROOT.run("systemctl", "start", "slurmd")
    else:
        ROOT.run("hostname", "guest")
        Path("/etc/hosts").write_text("127.0.0.1 localhost guest\n")
        ROOT.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/var/lib/munge")
        ROOT.run("sh", "-ec", "munged --force --syslog; slurmctld; slurmd", stdout=None, stderr=None)
    # The second node has a name and live state of its own.
    state = "busybox mount -t tmpfs -o uid=1001,mode=700 tmpfs /run/user/1001"
    second = f"hostname second; {state}; slurmd -N second"
    ROOT.run("unshare", "--uts", "--mount", "sh", "-ec", second, stdout=None, stderr=None)
    wait_for(
        lambda: ROOT.run("sinfo", "-h", "-o%t", status=None).stdout == "idle\n", "the nodes", 2 * PATIENCE
    )


def until_over(patience: float = 5 * PATIENCE) -> None:
    wait_for(lambda: ROOT.run("squeue", "-h").stdout == "", "Slurm's jobs to end", patience)
