"""Nothing that another process holds, or fails to do, keeps a watcher from its work."""

import contextlib
import fcntl
import os
import signal

import pytest
from harness import alive, host, only_task, wait_for, ways
from harness.api import IMAGE, podman_with_image
from harness.engine import until
from harness.jobhook import PROGRAM


@contextlib.contextmanager
def job_locks_held(user):
    with contextlib.ExitStack() as files:
        for path in (user.state / "locks").glob("[0-9]*"):
            fcntl.flock(files.enter_context(open(path)), fcntl.LOCK_EX)
        yield


@ways("host|bare")
def test_a_deadline_holds_while_another_has_the_jobs_lock(engine, jobhook, way):
    keys = {"job.time": "8s" if host.EMULATED else "3s", "job.warn": "USR1@1s"}
    task = engine.start("trap 'touch warned' USR1; trap exit TERM; while :; do sleep 0.1; done", keys)
    with job_locks_held(way.user):
        assert alive(task.pid)
        wait_for(lambda: not alive(task.pid), "the deadline to end it")
    report = jobhook.ended()
    assert (report["outcome"], only_task(report)["stopped_by"]) == ("timeout", "timeout")
    assert (engine.share / "warned").exists() and len(jobhook.events("warning")) == 1


@ways("host no-cgroup")
def test_a_sampled_limit_holds_while_another_has_the_jobs_lock(engine, jobhook, way):
    task = engine.start(f"{until('go')}; hog 200 600; touch killed; exec sleep 600", {"job.memory": "64M"})
    with job_locks_held(way.user):
        engine.signal("go")
        engine.wait_for_file("killed")
    task.remove()
    assert [kill["name"] for kill in jobhook.ended()["oom_kills"]] == ["hog"]


@ways("host")
def test_daemons_outlive_their_command_while_another_has_the_jobs_lock(engine, jobhook, way, share):
    jobhook("create", jobhook.job, "--job-daemons=pauses")
    task = engine.start(f"pauses & echo $! >daemon; {until('leave')}")
    daemon = int(wait_for(lambda: host.read(share / "daemon")))
    with job_locks_held(way.user), pytest.raises(AssertionError, match="the daemon to die"):
        engine.signal("leave")
        wait_for(lambda: not alive(daemon), "the daemon to die", timeout=4)
    task.remove()  # Waits for `run`, and so for the handover.
    assert [process["pid"] for process in jobhook.processes()] == [daemon]
    jobhook("end", jobhook.job)


@ways("host root")
@pytest.mark.parametrize("victim", ["jobhook-watch", "jobhook-join"])
def test_a_builds_step_goes_on_whoever_dies_while_it_joins(jobhook, way, share, spawn, cleanup, victim):
    podman_with_image(way.user)
    cleanup.callback(way.user.run, "podman", "rm", "--all", "--force", "--time=0", status=None)
    (share / "Containerfile").write_text(f"FROM {IMAGE}\nRUN sleep 2\n")
    build = "podman build --no-cache --network=none --security-opt=seccomp=unconfined ."
    script = f"touch ready; {until('go')}; {build}"
    command = spawn(PROGRAM, "run", "--job", jobhook.job, "--", "sh", "-c", script)
    wait_for((share / "ready").exists)
    with job_locks_held(way.user):
        (share / "go").touch()
        wait_for(
            lambda: any(host.stat_fields(pid)[:1] == ["T"] for pid in os.listdir("/proc") if pid.isdigit()),
            "the step to be stopped",
        )
        os.kill(host.pids_named(victim)[0], signal.SIGKILL)
    assert command.wait(3 * host.PATIENCE) == 0
