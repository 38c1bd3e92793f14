"""Each system call of a start, a stop and a teardown fails in turn, for want of something."""

import collections
import re
import subprocess

import pytest
from harness import PATIENCE, alive, host, remains, tasks, ways
from harness.engine import until
from harness.jobhook import PROGRAM

# What the kernel can answer each with, by its manual page.
ERRORS = {
    "ENOSPC": "openat mkdir mkdirat mknodat renameat write",
    "EMFILE": "openat openat2 pidfd_open pipe2 socket socketpair signalfd4 eventfd2",
    "ENOMEM": "openat newfstatat statfs access faccessat faccessat2 clone ppoll mount unlinkat rmdir",
    "EIO": "read pread64 write getdents64 readlink unlinkat",
}
pytestmark = [
    pytest.mark.parametrize("error", ERRORS),
    pytest.mark.parametrize(
        "stride",
        [
            pytest.param(61, marks=pytest.mark.sandbox, id="some"),
            pytest.param(1, marks=pytest.mark.faults, id="all"),
        ],
    ),
]


@pytest.fixture
def at_each_call(jobhook, spawn, share, stride, error):
    """Calls scenario(strace, job) for each call, where `strace` starts a command line in which it fails."""
    jobhook.configure(grace="100ms")
    jobhook.expect_error("")
    bystander, lifeline, trace = spawn("sleep", "3600"), host.Lifeline(share), share / "trace"
    jobhook("create", "bystander")

    def attempt(scenario, job, *options):
        trace.unlink(missing_ok=True)
        scenario(["/usr/bin/strace", "-o", str(trace), *options], job)
        jobhook("end", job, status=None)
        jobhook("gc")
        assert alive(bystander.pid) and jobhook.runs("bystander")[0]["state"] == "running", job
        assert not lifeline.held(), job
        assert [item for item in remains.find() if job in item] == []
        for run in jobhook.runs(job):
            report = jobhook.report(job)
            assert (run["state"], report["oom_kills"], report["timed_out"]) == ("ended", [], False), job
            # Every task leaves a process behind, or is stopped.
            if report["outcome"] == "completed" and tasks(report)[0]["leftovers_complete"]:
                assert report["leftover_count"] > 0, job
        return host.read(trace)

    def run(scenario):
        calls = ERRORS[error].split()
        seen = attempt(scenario, "all.calls", "--trace=" + ",".join(f"?{call}" for call in calls))
        counts = collections.Counter(re.findall(r"^(\w+)\(", seen, re.MULTILINE))
        points = [(call, nth + 1) for call in counts for nth in range(counts[call])][stride // 2 :: stride]
        failures = 0
        for call, nth in dict.fromkeys([(next(iter(counts)), 1), *points]):
            injection = f"--inject={call}:error={error}:when={nth}"
            seen = attempt(scenario, f"{call}.{nth}.", f"--trace={call}", injection)
            failures += "INJECTED" in seen
            # A slow run takes more samples than a quick one, so only the first call is sure to be reached.
            assert "INJECTED" in seen or len(re.findall(rf"^{call}\(", seen, re.MULTILINE)) < nth
        assert failures > 0

    yield run
    jobhook("end", "bystander")


LEAVES_ONE = host.Lifeline.HOLD + "leftovers daemon; "


@ways("host")
def test_a_command_s_start(way, share, at_each_call):
    def scenario(strace, job):
        command = [PROGRAM, "run", "--job", job, "--job-memory=64M", "--", "sh", "-c", LEAVES_ONE]
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        way.user.run(*strace, *command, status=None, cwd=share, **silent)

    at_each_call(scenario)


@ways("bare hooks runc")
def test_a_container_s_start(engine, at_each_call):
    def scenario(strace, job):
        def trace_prestart(spec):
            spec["hooks"]["prestart"] = [{"path": strace[0], "args": [*strace, PROGRAM, "prestart"]}]

        engine.run("exit 3", {"job": job, "job.memory": "64M"}, status=None, edit=trace_prestart)

    at_each_call(scenario)


@ways("host")
def test_a_stop(engine, way, at_each_call):
    def scenario(strace, job):
        task = engine.start(f"{LEAVES_ONE} touch {job}ready; exec sleep 600", {"job": job})
        engine.wait_for_file(f"{job}ready")
        result = way.user.run(*strace, PROGRAM, "end", job, status=None)
        assert result.returncode != 0 or not alive(task.pid), f"end did nothing, and succeeded: {job}"

    at_each_call(scenario)


@ways("bare filter crun")
def test_a_teardown(engine, spawn, at_each_call):
    def scenario(strace, job):
        others = set(host.watchers())
        script = f"{LEAVES_ONE} touch {job}ready; {until(job)}"
        task = engine.start(script, {"job": job, "job.memory": "64M"}, pid_host=True)
        engine.wait_for_file(f"{job}ready")
        (watcher,) = set(host.watchers()) - others
        tracer = spawn(*strace, "-p", watcher, user=host.ROOT, stderr=subprocess.PIPE)
        assert "attached" in tracer.stderr.readline()
        engine.signal(job)
        task.wait()
        tracer.communicate(timeout=PATIENCE)
        task.remove()

    at_each_call(scenario)


def with_watcher_traced(engine, spawn, strace, job, script, keys):
    """Has a command's watcher traced from the moment when `script` begins."""
    others = set(host.watchers())
    task = engine.start(f"{LEAVES_ONE} touch {job}ready; {until(job)}; {script}", {"job": job} | keys)
    engine.wait_for_file(f"{job}ready")
    (watcher,) = set(host.watchers()) - others
    tracer = spawn(*strace, "-p", watcher, user=host.ROOT, stderr=subprocess.PIPE)
    assert "attached" in tracer.stderr.readline()
    engine.signal(job)
    task.wait()
    tracer.communicate(timeout=PATIENCE)
    task.remove()


@ways("host no-cgroup")
def test_a_teardown_with_no_cgroup_that_keeps_a_daemon(engine, spawn, share, at_each_call):
    def scenario(strace, job):
        with_watcher_traced(engine, spawn, strace, job, "pauses & sleep 0.1", {"job.daemons": "pauses"})
        assert not host.pids_named("pauses"), job

    at_each_call(scenario)


@ways("host")
def test_a_stop_by_the_watcher(engine, spawn, at_each_call):
    def scenario(strace, job):
        with_watcher_traced(engine, spawn, strace, job, f"{PROGRAM} end {job} & exec sleep 600", {})

    at_each_call(scenario)
