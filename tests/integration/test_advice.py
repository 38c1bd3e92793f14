"""Advice names the true cause, can be followed as it is written, and works."""

import re
import subprocess
import sys

from harness import MIB, host, only_task, wait_for, ways
from harness.jobhook import PROGRAM

POOL = """import multiprocessing, time
def work(number):
    kept = []
    while True:
        kept.append(b"x" * (4 << 20))
        time.sleep(0.02)
multiprocessing.get_context("fork").Pool(1).map(work, [1])"""


@ways("")
def test_advice_is_spelled_as_the_limit_was_and_stays_within_the_sites_cap(engine, jobhook):
    jobhook.configure(limits={"job.memory": "50M"})
    name = engine.spelled("job.memory")
    engine.run("hog 100 600", {"job.memory": "32M"}, status=None)
    jobhook.ended()
    assert f"try {name}=50M, which is the settings' cap." in jobhook.text()
    engine.run("hog 100 600", {"job.memory": "50M"}, status=None)
    jobhook.ended()
    assert "cap of 50M raised, since that is the obstacle" in jobhook.text() and "try" not in jobhook.text()


@ways("podman|docker cgroup")
def test_a_containers_own_limit_counts_as_what_was_asked(engine, jobhook):
    engine.run("hog 40 1", memory="1g")
    assert only_task(jobhook.ended())["memory"]["limit"] == 1024 * MIB
    assert re.search(r"left most of its 1.0 GiB limit unused.* the container's --memory=\d+M", jobhook.text())
    assert "no memory limit" not in jobhook.text()
    assert [job["memory"]["asked"] for job in jobhook.json("usage")] == [1024 * MIB]


@ways("host")
def test_a_run_that_failed_or_did_next_to_nothing_gets_no_size(jobhook):
    for script in "hog 40 1; false", "true":
        jobhook("run", "--job", jobhook.job, "--memory=1G", "--", "sh", "-c", script, status=None)
        assert "memory=" not in jobhook.text()


@ways("host")
def test_the_kill_that_made_a_pool_hang_comes_before_the_time_limit(jobhook):
    limits = "--memory=64M", f"--time={30 if host.EMULATED else 5}"
    told = jobhook("run", "--job", jobhook.job, *limits, "--", sys.executable, "-c", POOL, status=None).stderr
    assert told.startswith("jobhook: Step 0 lost ")
    text = jobhook.text()
    assert text.index(" lost ") < text.index("time limit") and "--memory=" in text and "--time=" not in text


@ways("host kernel")
def test_run_says_once_that_a_job_rereads_its_pages_while_it_does(jobhook, spawn, share):
    script = (
        "dd if=/dev/zero of=big bs=1M count=96 conv=fsync 2>/dev/null; while [ ! -e stop ]; do cat big; done"
    )
    command = PROGRAM, "run", "--job", jobhook.job, "--memory=32M", "--", "sh", "-c"
    with open(share / "told", "w") as told:
        front = spawn(*command, script, stdout=subprocess.DEVNULL, stderr=told)
    wait_for(lambda: "is at its 32 MiB memory limit" in host.read(share / "told"), "the notice")
    before = jobhook.report()["memory"]["reread"]
    jobhook.report_when(lambda report: report["memory"]["reread"] > before + 512 * MIB, "it to go on")
    (share / "stop").touch()
    assert front.wait(host.PATIENCE) == 0
    assert len(host.read(share / "told").splitlines()) == 1 and "try --memory=48M" in jobhook.text()
