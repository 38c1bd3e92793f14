"""Rootless containers under a real one-node Slurm."""

import subprocess
from pathlib import Path

import pytest
from harness import MIB, PATIENCE, ROOT, TESTER, host, tasks, wait_for, ways
from harness.bare import make_spec, write_bundle
from harness.jobhook import WRAPPER

pytestmark = [pytest.mark.slurm, ways("podman crun filter rootless")]
UNMARKED = {"job": None}
RUNTIME = f"{WRAPPER} --root=/run/user/1000/slurm --cgroup-manager=disabled"
FILES = {
    "slurm.conf": """
        ClusterName=test
        SlurmctldHost=guest
        SlurmUser=root
        StateSaveLocation=/var/spool/slurmctld
        SlurmdSpoolDir=/var/spool/slurmd
        ProctrackType=proctrack/cgroup
        TaskPlugin=task/cgroup,task/affinity
        SelectType=select/cons_tres
        SelectTypeParameters=CR_Core_Memory
        KillWait=5
        MessageTimeout=60
        NodeName=guest CPUs=2 RealMemory=1024
        PartitionName=main Nodes=guest Default=YES""",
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


@pytest.fixture(scope="module", autouse=True)
def slurm():
    for name, text in FILES.items():
        Path("/etc/slurm", name).write_text("".join(f"{line.strip()}\n" for line in text.splitlines()))
    # With 127.0.0.1 alone, Slurm can't resolve the host's name.
    ROOT.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    ROOT.run("mkdir", "-p", "/var/spool/slurmctld", "/var/spool/slurmd")
    ROOT.run("systemctl", "start", "munge", "slurmctld", "slurmd")
    wait_for(lambda: ROOT.run("sinfo", "-h", "-o%t", status=None).stdout == "idle\n", "the node")


@pytest.fixture(autouse=True)
def detect(jobhook):
    jobhook.configure(detect=["slurm"])


def the_job(jobhook):
    (run,) = jobhook.json("list")
    return jobhook.ended(run["job"])


def test_a_container_is_held_to_the_slurm_job_s_memory_and_cpus(engine, jobhook):
    podman = engine.command("nproc; hog 400; exit 0", UNMARKED, flags=["--rm"])
    result = TESTER.run("srun", "--mem=200M", "-c1", "sh", "-c", 'echo $SLURM_JOB_ID; "$@"', "sh", *podman)
    job_id, cpus = result.stdout.split()
    assert cpus == "1"
    report = the_job(jobhook)
    assert (report["outcome"], report["memory"]["limit"]) == ("out-of-memory", 200 * MIB)
    (step,) = jobhook.events("step_start")
    assert step["launcher"] == {"system": "slurm", "job": job_id, "step": "0"}


def test_the_ranks_of_a_step_share_one_step(engine, jobhook):
    podman = host.shell_line(engine.command("true", UNMARKED, flags=["--rm"], name="RANK"))
    TESTER.run("srun", "--mem=400M", "-n2", "sh", "-c", podman.replace("RANK", "rank$SLURM_PROCID"))
    (step,) = the_job(jobhook)["steps"]
    assert sorted(task["rank"] for task in step["tasks"]) == ["0", "1"]


def test_scancel_ends_a_container_that_ignores_sigterm(engine, jobhook, spawn):
    lifeline = host.Lifeline(engine.share)
    script = lifeline.HOLD + "trap '' TERM; touch ready; exec sleep 600"
    srun = spawn("srun", "--mem=200M", *engine.command(script, UNMARKED), stderr=subprocess.DEVNULL)
    engine.wait_for_file("ready")
    TESTER.run("scancel", "--me")
    wait_for(lambda: not lifeline.held(), "the container to die")
    srun.wait(PATIENCE)
    assert the_job(jobhook)["outcome"] == "cancelled"
    assert engine.run("echo works", UNMARKED).stdout == "works\n"


def test_the_wrapper_runs_from_oci_conf(engine_for, jobhook):
    engine = engine_for("bare crun wrapper rootless")
    spec = make_spec(engine, "true", UNMARKED)
    spec["root"]["path"] = "rootfs"
    spec["process"]["terminal"] = False
    bundle = write_bundle(TESTER, jobhook.job, spec)
    (bundle / "rootfs").symlink_to(host.rootfs(TESTER))
    # In Slurm's cgroup only the victim's status proves a kill, and this kernel drops that when it is reaped.
    script = "(hog 300 & exec sleep 600) & until grep -qs '(hog) Z' /proc/*/stat; do sleep 1; done; sleep 3"
    command = ["srun", "--mem=100M", "--container", bundle, "/bin/sh", "-c", script]
    TESTER.run(*command, cwd="/share", status=None)
    report = the_job(jobhook)
    assert report["outcome"] == "out-of-memory" and len(tasks(report)) == 1
    assert jobhook.events("job_start")[0]["launcher"]["system"] == "slurm"


def test_the_example_batch_script_runs(engine, jobhook, share):
    engine.import_image(host.rootfs(TESTER), "busybox")
    script = host.STAGE / "examples/slurm/job.sbatch"
    TESTER.run("sbatch", "--wait", "--output=output", script, cwd=share, timeout=PATIENCE * 3)
    assert "completed" in host.read(share / "output")
    assert len(tasks(the_job(jobhook))) == 2
