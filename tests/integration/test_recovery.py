"""Dead watchers, reboots, reused pids and records that can't be written."""

import shutil
import signal
from pathlib import Path

import pytest
from harness import ROOT, host, leftover_names, remains, wait_for, ways
from harness.engine import until

LIMIT = {"job.memory": "48M"}
BOOT_ID = "/proc/sys/kernel/random/boot_id"


@pytest.mark.ci
@ways("container")
@pytest.mark.parametrize("command", ["gc", "list"])
def test_any_command_replaces_a_dead_watcher(engine, jobhook, command):
    task = engine.start(f"{until('go')}; hog 200 600; exit 0", LIMIT)
    host.kill_and_wait(*host.watchers())
    jobhook(command)
    assert len(host.watchers()) == 1
    engine.signal("go")
    task.wait()
    remains.wait_until_none()
    assert jobhook.ended()["outcome"] == "out-of-memory"


@ways("bare cgroup")
def test_a_task_whose_end_nobody_saw_is_cleaned_up_and_lost(engine, jobhook):
    lifeline = host.Lifeline(engine.share)
    task = engine.start(lifeline.HOLD + "leftovers daemon; touch ready; exec sleep 600", LIMIT, pid_host=True)
    engine.wait_for_file("ready")
    host.kill_and_wait(*host.watchers(), task.pid)
    host.wait_for(lambda: not host.stat_fields(task.pid), "its zombie, which has the exit code, to go")
    jobhook("gc")
    assert not lifeline.held()
    report = jobhook.ended()
    assert report["outcome"] == "lost"
    assert leftover_names(report) == ["leftovers"]


@ways("host")
def test_a_held_job_s_dead_watcher_is_replaced(jobhook, spawn):
    owner = spawn("sleep", "600")
    jobhook("create", jobhook.job, "--owner", owner.pid)
    host.kill_and_wait(*host.watchers())
    jobhook("gc")
    owner.kill()
    remains.wait_until_none()
    assert jobhook.report()["state"] == "ended"


@ways("bare -wrapper")
@pytest.mark.parametrize("first", ["poststop", "kill", "gc"])
def test_a_process_that_has_a_dead_init_s_pid_gets_no_signal(engine, jobhook, spawn, first):
    task = engine.start(keys=LIMIT, pid_host=True)
    started = host.stat_fields(task.pid)[19]
    host.kill_and_wait(*host.watchers(), task.pid)
    wait_for(lambda: not Path(f"/proc/{task.pid}").exists(), "init to be reaped")

    parent = spawn("heir", task.pid, user=host.ROOT)
    wait_for(lambda: Path(f"/proc/{task.pid}").exists(), "a process to get the pid")
    assert host.stat_fields(task.pid)[19] != started

    commands = {"poststop": ["poststop"], "kill": ["kill", jobhook.job], "gc": ["gc"]}
    for command in (commands.pop(first), *commands.values()):
        jobhook(*command, input=engine.state(task), status=None)
    assert jobhook.ended()["outcome"] == "lost"
    status = host.read(f"/proc/{task.pid}/status")
    assert "State:\tS" in status and "ShdPnd:\t0000000000000000" in status
    host.kill_and_wait(task.pid)
    parent.wait(host.PATIENCE)


@ways("host")
def test_state_from_before_a_reboot_proves_nothing(jobhook, spawn, share, cleanup):
    # It has the pid and start time that the state holds, as a process of a later boot could.
    lookalike = spawn("sleep", "600")
    jobhook("create", jobhook.job)
    jobhook("adopt", jobhook.job, lookalike.pid)
    host.kill_and_wait(*host.watchers())
    host.lose_job_cgroups(jobhook.user, lookalike.pid)
    (share / "boot_id").write_text("11111111-2222-3333-4444-555555555555\n")
    ROOT.run("mount", "--bind", share / "boot_id", BOOT_ID)
    cleanup.callback(ROOT.run, "umount", BOOT_ID)
    jobhook("gc")
    assert jobhook.report()["outcome"] == "lost"
    assert lookalike.poll() is None


@ways("host")
def test_a_run_whose_state_went_with_a_reboot_is_lost(jobhook, way):
    jobhook("create", jobhook.job)
    host.kill_and_wait(*host.watchers())
    host.lose_job_cgroups(way.user)
    shutil.rmtree(way.user.state)
    jobhook("gc")
    assert jobhook.report()["outcome"] == "lost"
    jobhook("check", jobhook.job, status=1)


@ways("")
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_job_is_limited_and_cleaned_up_when_no_record_can_be_written(cleanup, engine, jobhook, way, fault):
    records = way.user.make_directory(way.user.records)
    options = f"mode=700,uid={way.user.uid},size=4k" + ",ro" * (fault == "read-only")
    ROOT.run("mount", "-t", "tmpfs", "-o", options, "records", records)
    cleanup.callback(ROOT.run, "umount", "--lazy", records)
    if fault == "full":
        (records / "filler").write_bytes(b"x" * 4096)
    lifeline = host.Lifeline(engine.share)
    engine.run(lifeline.HOLD + "leftovers daemon; hog 200 600; [ $? = 137 ]", LIMIT, pid_host=True)
    wait_for(lambda: not lifeline.held(), "the leftover to die")
    assert jobhook("check", jobhook.job, status=None).returncode != 0


@ways("bare")
def test_a_half_written_line_costs_no_other_event(engine, jobhook):
    task = engine.start(f"{until('go')}; hog 200 600; exit 0", LIMIT)
    (record,) = jobhook.record_files()
    with open(record, "a") as file:
        file.write('{"event": "usage", "time": "20')
    engine.signal("go")
    task.wait()
    report = jobhook.ended()
    assert (report["outcome"], len(report["oom_kills"])) == ("out-of-memory", 1)
