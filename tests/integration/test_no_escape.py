"""No job outlives its limit or its end, whatever state the host is in."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, alive, host, leftover_names, only_task, tasks, wait_for, ways
from harness.jobhook import PROGRAM, SETTINGS, WRAPPER

NAMES = ["pasta", "slirp4netns", "fuse-overlayfs", "conmon", "rootlessport", "podman pause", "jobhook-watch"]


@ways("host")
def test_a_name_alone_spares_nothing(jobhook, share):
    for name in NAMES:
        shutil.copy("/usr/local/bin/hog", share / name)
    jobhook("run", "--job-time=1s", "--", share / "pasta", "1", "600", status=143)
    script = "".join(f"'./{name}' 1 600 '{name}.up' & " for name in NAMES)
    script += "".join(f"until [ -e '{name}.up' ]; do sleep 0.1; done; " for name in NAMES)
    jobhook("run", "--job", jobhook.job, "--", "sh", "-c", script, cwd=share)
    assert leftover_names(jobhook.ended()) == sorted(NAMES)


@pytest.fixture
def fill_state(jobhook, way, cleanup):
    """Gives the user's live state a small file system. Returns a function that fills it."""
    state = way.user.make_directory(way.user.state)
    ROOT.run("mount", "-t", "tmpfs", "-o", f"size=1m,mode=700,uid={way.user.uid}", "small", state)
    cleanup.callback(ROOT.run, "umount", "--lazy", state)
    jobhook.expect_error("No space left")
    # A job would take whatever jobhook frees.
    filler = f"while [ -e {state}/filler ]; do cat /dev/zero >>{state}/filler 2>/dev/null; done"

    def fill():
        (state / "filler").touch()
        process = ROOT.spawn("sh", "-c", filler)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        wait_for(lambda: shutil.disk_usage(state).free == 0, "the state to fill")

    return fill


@pytest.mark.ci
@ways("bare|host")
@pytest.mark.parametrize("how", ["time", "end", "kill"])
def test_stopping_needs_no_free_space(fill_state, engine, jobhook, way, how):
    task = engine.start(keys={"job.time": "8s" if host.EMULATED else "2s"} if how == "time" else {})
    fill_state()
    if how != "time":
        jobhook(how, jobhook.job)
    task.wait()
    assert only_task(jobhook.ended())["stopped_by"] == how.replace("time", "timeout")
    assert list(way.user.state.glob("*/runs/*")) == []


@pytest.mark.sandbox
@ways("bare|host root")
def test_a_records_folder_that_hangs_holds_nothing_up(engine, jobhook, way, share, cleanup):
    (share / "server").mkdir()
    records = way.user.make_directory(way.user.records)
    server = ROOT.spawn("bindfs", "-f", share / "server", records)
    cleanup.callback(server.wait, PATIENCE)
    cleanup.callback(ROOT.run, "umount", "--lazy", records)
    wait_for(records.is_mount, "the mount")
    first = engine.start(keys={"step": "first"})
    server.send_signal(signal.SIGSTOP)
    try:
        timed = "exec sleep 600", {"step": "timed", "step.time": "3s"}
        if "crun" in way:  # In the foreground it waits for all that its hooks start, so for the writer too.
            engine.start(*timed).wait()
        else:
            engine.run(*timed, status=None)
        engine.start("exec hog 100 600", {"step": "large", "step.memory": "32M"}).wait()
        jobhook("end", jobhook.job)
        assert not alive(first.pid)
    finally:
        server.send_signal(signal.SIGCONT)
    wait_for(lambda: jobhook.events("job_end"), "the record to be written unasked")
    report = jobhook.ended()
    assert [task["stopped_by"] for task in tasks(report)] == ["end", "timeout", None]
    assert (len(report["oom_kills"]), report["warnings"]) == (1, [])


@ways("bare|host")
def test_end_revives_a_stopped_watcher(engine, jobhook):
    task = engine.start()
    os.kill(*host.watchers(), signal.SIGSTOP)
    jobhook("end", jobhook.job)
    assert not alive(task.pid)
    assert only_task(jobhook.ended())["stopped_by"] == "end"


@ways("host")
def test_run_revives_its_stopped_watcher(engine):
    # The command's parent is its watcher.
    engine.run("kill -STOP $PPID; exec sleep 600", {"job.time": "5s" if host.EMULATED else "1s"}, status=143)


@ways("host")
def test_run_replaces_its_watcher_as_often_as_it_dies(engine, jobhook):
    task = engine.start()
    jobhook.expect_error("its process was killed")  # One may die before it is ready.
    for _ in range(3):
        host.kill_and_wait(*wait_for(host.watchers, "a watcher"))
    wait_for(host.watchers, "a watcher")
    task.remove()
    assert only_task(jobhook.ended())["exit_code"] == 137


@ways("host")
@pytest.mark.parametrize("descriptors", [256, 48])
def test_leftovers_are_killed_with_few_descriptors(jobhook, way, share, descriptors):
    lifeline = host.Lifeline(share)
    leaves = f"{lifeline.HOLD} leftovers sleeper 300"
    command = [PROGRAM, "run", "--job", jobhook.job, "--", "sh", "-c", leaves]
    # Without the v2 hierarchy there is no cgroup.kill.
    hide = "umount /sys/fs/cgroup/unified 2>/dev/null; " * (way.user == ROOT)
    script = f'{hide}ulimit -n {descriptors}; exec "$@"'
    way.user.run(*["unshare", "-m"] * (way.user == ROOT), "sh", "-c", script, "sh", *command, cwd=share)
    assert not lifeline.held()
    assert only_task(jobhook.ended())["leftover_count"] == 300


@pytest.fixture
def segments_removed(cleanup):
    cleanup.callback(ROOT.run, "ipcrm", "--all=shm")


@pytest.mark.every_way
@ways("host|bare no-cgroup -wrapper -filter")
@pytest.mark.parametrize("how", ["memfd", "sysv"])
def test_memory_that_no_process_maps_counts(segments_removed, engine, jobhook, how):
    engine.run(f"exec keeps {how} 300 20", {"job.memory": "64M"}, status=137)
    assert [kill["name"] for kill in jobhook.ended()["oom_kills"]] == ["keeps"]


@pytest.mark.every_way
@ways("container no-cgroup crun filter")
def test_a_container_s_own_tmpfs_counts(engine, jobhook):
    engine.run("head -c 56m /dev/zero >/dev/shm/file; exec sleep 20", {"job.memory": "32M"}, status=None)
    assert jobhook.ended()["outcome"] == "out-of-memory"


@ways("podman no-cgroup crun filter")
def test_so_does_one_whose_path_the_kernel_escapes(engine, jobhook):
    script = "head -c 56m /dev/zero >'/a\\b/file'; exec sleep 20"
    engine.run(script, {"job.memory": "32M"}, flags=["--tmpfs", "/a\\b"], status=None)
    assert jobhook.ended()["outcome"] == "out-of-memory"


@ways("host no-cgroup")
def test_the_report_says_what_it_could_not_count(engine, jobhook):
    engine.run("hog 20 1")
    assert "were not counted" in " ".join(jobhook("report", jobhook.job).stdout.split())


@ways("bare wrapper crun root")
@pytest.mark.parametrize(
    ("text", "is_known"),
    [('{"runtime": "crun", "graze": 1}', True), ('{"runtme": "crun"}', False), ('{"runtime": "crun"', False)],
)
def test_the_wrapper_never_guesses_its_runtime(engine, jobhook, text, is_known):
    task = engine.start(keys={"job": None})
    jobhook.expect_error(str(SETTINGS))
    SETTINGS.write_text(text)
    result = ROOT.run(WRAPPER, "delete", "--force", task.name, status=0 if is_known else 2)
    jobhook.configure()
    if is_known:
        task.wait()
    else:
        assert "which runtime" in result.stderr and alive(task.pid)


@ways("bare|host root")
def test_another_pid_namespace_leaves_a_running_job_alone(engine, jobhook):
    task = engine.start()
    elsewhere = ["unshare", "--pid", "--fork", "--mount-proc", PROGRAM]
    assert "running" in ROOT.run(*elsewhere, "list", timeout=20).stdout
    ROOT.run(*elsewhere, "gc", timeout=20)
    assert alive(task.pid) and Path(f"/proc/{host.watchers()[0]}").exists()
    ROOT.run(*elsewhere, "end", jobhook.job)
    assert only_task(jobhook.ended())["stopped_by"] == "end"
