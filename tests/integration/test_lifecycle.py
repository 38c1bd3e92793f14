"""Jobs start and end with their tasks, however the runtime calls the hooks."""

import json
import os
import subprocess
import time

import pytest
from harness import MIB, PATIENCE, alive, host, only_task, remains, tasks, ways
from harness.engine import until
from harness.jobhook import PROGRAM, validator


def count(jobhook, *kinds):
    return [len(jobhook.events(kind)) for kind in kinds]


@pytest.mark.main
@ways("")
def test_a_task_s_exit_code_and_output_are_its_own(engine, jobhook, way):
    result = engine.run("echo out; echo err >&2; exit 7", status=7)
    errors = result.stderr
    if "runc" in way and "systemd" in way:  # It warns of a device that the host lacks.
        errors = "".join(line for line in errors.splitlines(keepends=True) if "skipping device" not in line)
    assert (result.stdout, errors) == ("out\n", "err\n")
    report = jobhook.ended()
    assert (report["job"], report["uid"]) == (jobhook.job, way.user.uid)
    # Before Linux 6.15 only a parent learns the code for certain.
    knowable = "host" in way or "podman" in way or host.KERNEL >= (6, 15)
    endings = [("failed", 7)] + [("unknown", None)] * (not knowable)
    assert (report["outcome"], only_task(report)["exit_code"]) in endings
    jobhook("check", jobhook.job)


@ways("")
def test_the_record_has_what_the_job_used(engine, jobhook):
    task = engine.start("i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; exec hog 40 600")
    jobhook.report_when(lambda report: (report["memory"]["peak_without_cache"] or 0) >= 40 * MIB, "a sample")
    task.remove()
    report = jobhook.ended()
    assert 40 * MIB <= report["memory"]["peak_without_cache"] <= report["memory"]["peak"] < 80 * MIB
    assert report["cpu"]["user_seconds"] + report["cpu"]["system_seconds"] > 0.03
    assert report["started_at"] < report["ended_at"]
    for event in jobhook.events():
        validator("event").validate(event)


@ways("")
def test_a_job_ends_with_its_last_task_and_its_name_then_starts_a_new_run(engine, jobhook):
    first = engine.start(keys={"job.memory": "64M"})
    engine.run("true")
    report = jobhook.report()
    assert (report["state"], [step["step"] for step in report["steps"]]) == ("running", ["0", "1"])
    first.remove()
    jobhook.ended()
    engine.run("true", {"job.memory": "128M"})
    assert jobhook.ended()["memory"]["limit"] == 128 * MIB
    assert len({run["run"] for run in jobhook.runs()}) == 2


@ways("bare")
def test_a_job_is_finished_when_poststop_never_comes(engine, jobhook):
    engine.start("true").wait()
    remains.wait_until_none()
    assert count(jobhook, "task_end", "job_end") == [1, 1]


@ways("bare -wrapper")
@pytest.mark.parametrize("watcher_dies", [False, True])
def test_poststop_may_come_many_times_and_at_once(engine, jobhook, spawn, watcher_dies):
    task = engine.start(until("go"), {"job.memory": "64M", "job.shm": "1M"})
    if watcher_dies:
        host.kill_and_wait(*host.watchers())
    engine.signal("go")
    task.wait()
    calls = [spawn(PROGRAM, "poststop", stdin=subprocess.PIPE) for _ in range(4)]
    for call in calls:
        call.stdin.write(engine.state(task))
    for call in calls:
        call.stdin.close()
    assert [call.wait(PATIENCE) for call in calls] == [0] * 4
    assert count(jobhook, "task_end", "job_end") == [1, 1]
    jobhook("poststop", input=engine.state(task))
    task.remove()
    assert count(jobhook, "job_start", "task_end", "job_end") == [1, 1, 1]


@ways("bare -wrapper")
def test_a_stray_poststop_leaves_a_live_task_alone(engine, jobhook):
    task = engine.start()
    jobhook("poststop", input=engine.state(task))
    assert alive(task.pid)
    assert jobhook.report()["state"] == "running"


@ways("bare hooks")
def test_hooks_that_are_listed_twice_make_one_task(engine, jobhook):
    def double(spec):
        spec["hooks"] = {stage: hooks * 2 for stage, hooks in spec["hooks"].items()}
        spec["hooks"]["createRuntime"] = spec["hooks"]["prestart"]

    engine.run("true", edit=double)
    assert len(tasks(jobhook.ended())) == 1


@ways("bare filter")
def test_a_reservation_lapses_when_its_launcher_is_gone(engine, jobhook, way):
    spec = engine.spec("never", "true", {"job.memory": "64M", "segment.table": "1M"})
    way.user.run("sh", "-c", f"{PROGRAM} precreate; exit $?", input=json.dumps(spec))
    jobhook("gc")
    assert remains.find() == []
    assert len(jobhook.runs()) <= 1
    jobhook("check", jobhook.job, status=1)


@pytest.mark.soak
@ways("podman crun filter")
def test_a_start_that_takes_over_a_minute_keeps_its_place(engine, jobhook, share, spawn):
    slow = share / "crun"
    hold = f"cd {share}; touch creating; {until('resume')}"
    slow.write_text(f'#!/bin/sh\ncase " $* " in *" create "*) ({hold}) ;; esac\nexec {engine.program[2]} "$@"\n')
    slow.chmod(0o755)
    engine.program[2] = slow
    launcher = spawn(*engine.command("exit 7", {"job.memory": "64M"}))
    engine.wait_for_file("creating")
    time.sleep(61)
    jobhook("gc")
    engine.signal("resume")
    assert launcher.wait(PATIENCE) == 7
    assert only_task(jobhook.ended())["exit_code"] == 7


@ways("podman|bare")
def test_a_missing_command_leaves_nothing(engine, jobhook, way):
    keys = {"job.memory": "64M", "job.shm": "1M"}
    if "podman" in way:
        options = {"flags": ["--entrypoint=/missing"]}
    else:
        options = {"edit": lambda spec: spec["process"].update(args=["/missing"])}
    assert engine.run("true", keys, status=None, **options).returncode != 0
    jobhook("gc")
    assert len(jobhook.runs()) <= 1


@ways("podman filter")
def test_a_start_that_fails_after_precreate_leaves_nothing_after_gc(engine, jobhook):
    flags = ["--mount=type=tmpfs,destination=/bin/sh/below-a-file"]
    assert (
        engine.run("true", {"job.memory": "64M", "job.shm": "1M"}, status=None, flags=flags).returncode != 0
    )
    jobhook("gc")
    assert remains.find() == []
    assert len(jobhook.runs()) <= 1


@ways("bare -wrapper")
def test_a_start_that_fails_after_prestart_leaves_nothing(engine, jobhook):
    def add_failing_hook(spec):
        spec["hooks"]["prestart"].append({"path": "/bin/false"})

    result = engine.run("true", {"job.memory": "64M", "job.shm": "1M"}, status=None, edit=add_failing_hook)
    assert result.returncode != 0
    jobhook("gc")
    assert len(jobhook.runs()) <= 1


@ways("bare runc -wrapper")
def test_the_watcher_keeps_nothing_of_its_caller(engine):
    # runc reads a hook's streams to their end, so the start itself shows that they were closed.
    task = engine.start(keys={"job.memory": "64M"})
    (watcher,) = host.watchers()
    assert [os.readlink(f"/proc/{watcher}/fd/{stream}") for stream in range(3)] == ["/dev/null"] * 3
    assert os.getsid(watcher) != os.getsid(0)
    assert "job_" not in host.read(f"/proc/{watcher}/cgroup")
    assert alive(task.pid)
