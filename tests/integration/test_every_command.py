"""Each command that `--help` lists does its work, on each placement."""

import re

import pytest
from harness import MIB, PATIENCE, alive, tasks, ways
from harness.engine import until
from harness.jobhook import PROGRAM, Jobhook

# A runtime calls these: between them, the ways below use all five.
HOOKS = {"precreate", "prestart", "create-container", "poststart", "poststop", "slurm-step"}


class Noting(Jobhook):
    def __init__(self, jobhook):
        self.__dict__ = jobhook.__dict__ | {"commands": set()}

    def __call__(self, command, *arguments, **options):
        self.commands.add(command)
        return super().__call__(command, *arguments, **options)


@pytest.mark.ci
@pytest.mark.every_way
@ways("bare crun -wrapper")
def test_a_job_is_made_changed_read_and_ended(engine, jobhook, way, spawn, share):
    jobhook, job = Noting(jobhook), jobhook.job
    jobhook("create", job, "--job-memory=200M", "--job-shm=8M")
    waiter, adopted = spawn(PROGRAM, "wait", job), spawn("sleep", "600")
    jobhook("adopt", job, adopted.pid)
    jobhook("segment", "create", job, "table", "1M")
    assert jobhook("run", "--job", job, "--", "sh", "-c", "ls $JOBHOOK_SHM").stdout == "table\n"

    task = engine.start(f"{until('go')}; hog 100 600; ls /dev/shm >seen; exec sleep 600", {"step": "db"})
    assert {task.pid, adopted.pid} <= {process["pid"] for process in jobhook.processes()}
    jobhook("update", job, "--memory=64M")
    engine.signal("go")
    engine.wait_for_file("seen")
    jobhook("kill", job, "--step=db")
    assert not alive(task.pid) and adopted.poll() is None
    jobhook("end", job)
    assert waiter.wait(PATIENCE) == 0 and adopted.wait(PATIENCE) < 0
    jobhook("wait", job)

    report = jobhook.report()
    assert (report["outcome"], report["memory"]["limit"]) == ("out-of-memory", 64 * MIB)
    assert [each["enforcement"]["memory"] for each in tasks(report) if each["container"]] == [way.enforcement]
    assert "64 MiB" in jobhook("check", job, status=3).stdout
    assert "OOM kill" in jobhook("log").stdout
    jobhook("gc")
    assert [run["job"] for run in jobhook.json("list")] == [job]

    assert [row["runs"] for row in jobhook.json("usage")] == [1]

    assert jobhook.json("compare", job, "--with", report["run"])["after"]["outcome"] == "out-of-memory"

    hooks = way.user.make_directory(share / "hooks")
    jobhook("install", "podman", "--hooks-dir", hooks)
    assert len(list(hooks.iterdir())) == 3
    jobhook("uninstall", "podman", "--hooks-dir", hooks)
    assert list(hooks.iterdir()) == []
    assert ("sched_switch" in jobhook("trace", "list", status=None).stdout) == ("root" in way)
    # The doctor's own tests are in CI's share too.
    listed = set(re.findall(r"^  ([a-z][a-z-]*)  ", jobhook("--help").stdout, re.MULTILINE))
    assert listed - jobhook.commands == HOOKS | {"doctor"}
