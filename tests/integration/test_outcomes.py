"""The outcome is the one that the user would give, and `check` judges the run that they mean."""

import os
import shutil
import signal
import sys
from datetime import datetime

import pytest
from harness import ROOT, each_user, host, only_task, tasks, wait_for, ways
from harness.engine import until
from harness.jobhook import PROGRAM
from harness.recording import Recording

# As pytest does, it exits with a code of its own at Ctrl-C.
RUNNER = """import signal, subprocess, sys
for number in signal.SIGINT, signal.SIGTERM:
    signal.signal(number, lambda *_: sys.exit(2))
subprocess.run(["sh", "-c", "sleep 600; :"])"""


def seconds_seen(process):
    first, last = (datetime.fromisoformat(process[key]) for key in ("started_at", "last_seen_at"))
    return (last - first).total_seconds()


@pytest.mark.ci
@ways("host")
@pytest.mark.parametrize(
    "send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["group", "alone"]
)
def test_a_signal_cancels_the_job_and_its_processes_are_recorded(jobhook, spawn, send, number):
    command = (
        "env",
        "--default-signal",
        PROGRAM,
        "run",
        "--job",
        jobhook.job,
        "--",
        sys.executable,
        "-c",
        RUNNER,
    )
    front = spawn(*command, start_new_session=True)
    wait_for(jobhook.runs, "the job to start")

    def has_sleep(report):
        sleeps = [process for process in only_task(report)["processes"] or [] if process["name"] == "sleep"]
        return sleeps and seconds_seen(sleeps[0]) > 2

    jobhook.report_when(has_sleep, "the sleep to be seen")
    send(front.pid, number)
    assert front.wait(host.PATIENCE) == 2
    report = jobhook.report()
    task = only_task(report)
    assert (report["outcome"], task["stopped_by"]) == ("cancelled", "signal")
    runner, shell, sleep = task["stopped_processes"]
    assert (shell["parent"], sleep["parent"], sleep["argv"]) == (
        runner["pid"],
        shell["pid"],
        ["sleep", "600"],
    )
    assert "::error" not in jobhook.text("--github") and "was running" not in jobhook.text()


@ways("host")
def test_a_signal_that_ends_nothing_cancels_nothing(jobhook, spawn, share):
    script = f": >ready; {until('go')}; exit 1"
    front = spawn("nohup", PROGRAM, "run", "--job", jobhook.job, "--", "sh", "-c", script)
    wait_for((share / "ready").exists, "the command to start")
    front.send_signal(signal.SIGHUP)
    (share / "go").touch()
    front.wait(host.PATIENCE)
    assert jobhook.report()["outcome"] == "failed"
    jobhook("run", "--job", jobhook.job, "--", "sh", "-c", "trap : TERM; kill 0", start_new_session=True)
    report = jobhook.report()
    assert (report["outcome"], only_task(report)["stopped_processes"]) == ("completed", None)


@ways("podman|host")
def test_a_service_that_is_stopped_after_the_work_changes_no_outcome(engine, jobhook):
    jobhook("create", jobhook.job)
    shutil.copy("/usr/local/bin/pauses", engine.share / "memcached")
    service = engine.start("exec ./memcached", {"step": "db"})
    wait_for(
        lambda: host.read(f"/proc/{service.pid}/comm") == "memcached\n"
        and host.stat_fields(service.pid)[0] == "S"
    )
    engine.run("true", {"step": "test"})
    jobhook.report_when(lambda report: tasks(report)[1]["ended_at"], "the work to end")
    jobhook("end", jobhook.job)
    assert jobhook.report()["outcome"] == "completed"
    assert "Step db was stopped when it was no longer needed" in jobhook.text()


@each_user
def test_the_latest_run_is_the_last_one_though_the_clock_was_fast(jobhook):
    Recording(jobhook.user, jobhook.job, ago=-3600).task().end()
    jobhook("run", "--job", jobhook.job, "--time=1s", "--", "sleep", "600", status=None)
    jobhook("check", jobhook.job, "--run=latest", status=3)
    assert jobhook.report()["outcome"] == "timeout"


def test_a_last_run_that_could_write_no_record_fails_the_check(jobhook, cleanup):
    jobhook.expect_error("Read-only")
    jobhook("run", "--job", jobhook.job, "--", "true")
    folder = jobhook.record_files()[0].parent
    ROOT.run("mount", "--bind", "-o", "ro", folder, folder)
    try:
        assert "cannot write the job's record" in jobhook("run", "--job", jobhook.job, "--", "true").stderr
    finally:
        ROOT.run("umount", folder)
    for which in ["--run=latest"], []:
        assert "left no record" in jobhook("check", jobhook.job, *which, status=1).stdout
    assert "left no record" in jobhook("report", jobhook.job).stderr
    assert jobhook("run", "--job", jobhook.job, "--", "true").stderr == ""
    jobhook("check", jobhook.job, "--run=latest")


@pytest.mark.parametrize(
    "words",
    [["--memory=1G", "true"], ["--memory=lots", "true"], ["no-such-program"]],
    ids=["cap", "typo", "missing"],
)
def test_a_last_run_that_could_not_start_fails_the_check(jobhook, words):
    jobhook.configure(limits={"job.memory": "100M"})
    jobhook("run", "--job", jobhook.job, "true")
    assert jobhook("run", "--job", jobhook.job, *words, status=None).returncode >= 125
    assert "could not start" in jobhook("check", jobhook.job, "--run=latest", status=1).stdout


@pytest.mark.v1
def test_in_a_runners_container_only_its_own_kills_count(jobhook, spawn, share, cleanup):
    for name in "runner", "neighbour":
        cleanup.callback(host.remove_cgroup, name)
        host.make_limited_cgroup(name, "64M")
    # As Docker does it with no cgroup namespace: only the container's own cgroup is mounted, and read-only.
    enter = """cd /sys/fs/cgroup; echo 0 >memory/runner/cgroup.procs
        mount --bind -o ro memory/runner memory; cd - >/dev/null; exec "$@" """
    run = "unshare", "--mount", "sh", "-ec", enter, "-", PROGRAM, "run", "--job", jobhook.job, "--check", "--"
    front = spawn(*run, "sh", "-c", f": >ready; {until('go')}")
    wait_for((share / "ready").exists, "the command to start")
    ROOT.run("sh", "-c", "echo 0 >/sys/fs/cgroup/memory/neighbour/cgroup.procs; exec hog 100 0", status=-9)
    (share / "go").touch()
    assert front.wait(host.PATIENCE) == 0
    ROOT.run(*run, "sh", "-c", "grows 100; sleep 0.5", status=3)
