"""jobhook is killed at each system call that changes something, in turn. `gc` must finish the work."""

import itertools
import json
import subprocess

import pytest
from harness import PATIENCE, host, remains, wait_for, ways
from harness.engine import until
from harness.jobhook import PROGRAM

CALLS = "mkdir mkdirat rmdir unlinkat renameat write flock mount umount2 move_mount clone pidfd_send_signal".split()
KEYS = {"job.memory": "64M", "step.memory": "48M", "segment.table": "1M"}
# Every point takes minutes, so only the soak takes them all.
STRIDES = [
    pytest.param(7 if host.EMULATED else 4, id="some"),
    pytest.param(1, marks=pytest.mark.soak, id="all"),
]
pytestmark = pytest.mark.parametrize("stride", STRIDES)


@pytest.fixture
def at_each_point(jobhook, share, stride):
    """Calls scenario(strace, job) for each point, where `strace` starts a command line that kills there."""

    def run(scenario, never_skipped=()):
        jobhook.configure(grace="100ms")
        trace, kills = share / "trace", 0
        for call in CALLS:
            for nth in itertools.count(1, 1 if call in never_skipped else stride):
                trace.unlink(missing_ok=True)
                strace = [
                    "/usr/bin/strace",
                    "-o",
                    str(trace),
                    f"--trace=?{call}",
                    f"--inject=?{call}:signal=KILL:when={nth}",
                ]
                job = f"{call}.{nth}"
                scenario(strace, job)
                jobhook("gc")
                remains.wait_until_none(f"after a kill at {job}")
                assert [run["state"] for run in jobhook.runs(job)] in ([], ["ended"]), job
                if "killed by SIGKILL" not in host.read(trace):
                    break
                kills += 1
        assert kills >= 2

    return run


@ways("bare filter crun")
def test_precreate_can_be_killed(engine, way, at_each_point):
    def scenario(strace, job):
        spec = engine.spec("never", "true", KEYS | {"job": job})
        way.user.run(*strace, PROGRAM, "precreate", input=json.dumps(spec), status=None)

    at_each_point(scenario)


@ways("bare hooks runc")
def test_prestart_can_be_killed(engine, at_each_point):
    def scenario(strace, job):
        def trace_prestart(spec):
            spec["hooks"] = {"prestart": [{"path": strace[0], "args": [*strace, PROGRAM, "prestart"]}]}

        engine.run("true", KEYS | {"job": job}, status=None, edit=trace_prestart)

    at_each_point(scenario)


@ways("bare -wrapper crun")
def test_a_watcher_can_be_killed_in_its_teardown(engine, jobhook, spawn, at_each_point):
    lifeline = host.Lifeline(engine.share)

    def scenario(strace, job):
        script = lifeline.HOLD + f"leftovers daemon; touch {job}.ready; {until(job)}"
        task = engine.start(script, KEYS | {"job": job}, pid_host=True)
        engine.wait_for_file(f"{job}.ready")
        (watcher,) = host.watchers()
        tracer = spawn(*strace, "-p", watcher, user=host.ROOT, stderr=subprocess.PIPE)
        assert "attached" in tracer.stderr.readline()
        engine.signal(job)
        task.wait()
        tracer.communicate(timeout=PATIENCE)
        assert jobhook.ended(job)["steps"][0]["tasks"]
        assert not lifeline.held(), job
        task.remove()

    at_each_point(scenario)


@ways("bare -wrapper crun")
def test_poststop_can_be_killed_while_it_does_a_dead_watcher_s_work(engine, jobhook, way, at_each_point):
    def scenario(strace, job):
        task = engine.start(keys=KEYS | {"job": job})
        host.kill_and_wait(*host.watchers(), task.pid)
        wait_for(lambda: not host.stat_fields(task.pid), "init to be reaped, and its status to go with it")
        way.user.run(*strace, PROGRAM, "poststop", input=engine.state(task), status=None)
        assert jobhook.ended(job)["outcome"] == "lost"
        task.remove()

    at_each_point(scenario)


@ways("host")
def test_run_can_be_killed(way, at_each_point):
    def scenario(strace, job):
        flags = ["--job", job, "--job-memory=64M", "--segment=table=1M"]
        way.user.run(*strace, PROGRAM, "run", *flags, "--", "true", status=None)

    at_each_point(scenario)


@ways("host")
def test_create_can_be_killed(jobhook, way, at_each_point):
    def scenario(strace, job):
        way.user.run(*strace, PROGRAM, "create", job, "--job-memory=64M", status=None)
        jobhook("end", job, status=None)

    at_each_point(scenario)


@ways("host")
def test_end_can_be_killed(jobhook, way, spawn, at_each_point):
    def scenario(strace, job):
        process = spawn("sleep", "600")
        jobhook("create", job, "--job-memory=64M")
        jobhook("adopt", job, process.pid)
        way.user.run(*strace, PROGRAM, "end", job, status=None)
        jobhook("end", job, status=None)
        wait_for(process.poll, f"the adopted process to die after {job}")

    # A stop is saved by a rename, and its watcher is told by a write.
    at_each_point(scenario, never_skipped=("renameat", "write"))


@ways("bare crun hooks")
def test_end_can_be_killed_before_it_tells_a_task_s_watcher(engine, jobhook, way, at_each_point):
    def scenario(strace, job):
        task = engine.start(keys={"job": job})
        way.user.run(*strace, PROGRAM, "end", job, status=None)
        jobhook("end", job, status=None)
        task.wait()
        task.remove()

    at_each_point(scenario, never_skipped=("write",))
