"""Under systemd the levels are slices, and a plain user's come from that user's manager."""

import os
from pathlib import Path

import pytest
from harness import MIB, OTHER, ROOT, host, only_task, remains, tasks, wait_for, ways
from harness.engine import until

pytestmark = pytest.mark.guest


def systemctl(user, *arguments):
    return user.run("systemctl", *["--user"] * bool(user.uid), *arguments).stdout


@pytest.mark.ci
@ways("placed systemd")
def test_a_reload_changes_no_limit_and_no_unit_lingers(engine, jobhook, way):
    task = engine.start(keys={"job.memory": "128M", "step.memory": "64M", "job.pids": "100"})
    systemctl(way.user, "daemon-reload")
    slices = [level for level in host.cgroup_of(task.pid).parents if "jobhook" in level.name]
    limits = {host.read(level / name).strip() for level in slices for name in ("memory.max", "pids.max")}
    assert limits - {"max"} == {str(128 * MIB), str(64 * MIB), "100"}
    assert slices[0].name in systemctl(way.user, "list-units", "--full", "jobhook*")
    task.remove()
    remains.wait_until_none()
    assert systemctl(way.user, "list-units", "--all", "--no-legend", "jobhook*") == ""


@pytest.mark.ci
@ways("placed systemd")
def test_awkward_names_are_safe_as_units(engine, jobhook):
    name = "a--b.slice-é@ " * 8
    task = engine.start(keys={"job": name, "step": "x-" * 10, "job.memory": "64M"})
    assert host.memory_limit_on(task.pid) == 64 * MIB
    assert sum("jobhook" in part for part in host.cgroup_of(task.pid).parts if part.endswith(".slice")) == 5
    task.remove()
    assert jobhook.ended(name)["job"] == name


@pytest.mark.ci
@ways("bare filter systemd")
def test_a_job_outlives_the_service_that_started_it(engine, jobhook, way):
    name, bundle = engine.prepare(
        f"{until('go')}; hog 200", {"job.memory": "48M"}
    )
    service = ["systemd-run", *["--user"] * bool(way.user.uid), "--wait", "--quiet", "-pStandardOutput=null"]
    way.user.run(*service, *engine.runtime, "run", "--detach", "--bundle", bundle, name)
    assert len(host.watchers()) == 1
    engine.signal("go")
    assert jobhook.ended()["outcome"] == "out-of-memory"


@pytest.mark.ci
@ways("host rootless systemd")
def test_an_engine_s_helper_that_dies_on_its_way_out_of_the_job_leaves_no_scope(engine, jobhook, way, share):
    def clients():
        return host.read("/proc/net/unix").count(f"/run/user/{way.user.uid}/systemd/private")

    os.mkfifo(share / "never")
    helper = "printf 'podman pause' > /proc/self/comm; : > named; read line < never"
    engine.start(f"({helper}) & echo $! > helper; {until('named')}; touch ready; {until('go')}")
    engine.wait_for_file("ready")
    manager = int(systemctl(ROOT, "show", "--value", "-pMainPID", f"user@{way.user.uid}.service"))
    with host.held_by_debugger(manager):
        before = clients()
        engine.signal("go")
        wait_for(lambda: clients() > before, "the watcher to ask for a scope")
        host.kill_and_wait(int(host.read(share / "helper")))
    assert jobhook.ended()["leftover_count"] == 0
    remains.wait_until_none()


@pytest.mark.ci
def test_with_no_user_bus_limits_are_sampled_or_refused_with_the_remedy(jobhook):
    jobhook = jobhook.as_user(OTHER)
    jobhook("run", "--job", jobhook.job, "--job-memory", "64M", "--", "true")
    assert only_task(jobhook.ended())["enforcement"]["memory"] == "sampled"
    jobhook.configure(require_kernel_limits=True)
    assert "linger" in jobhook("run", "--job-memory", "64M", "--", "true", status=125).stderr


def test_a_controller_that_isn_t_delegated_is_named(jobhook, cleanup):
    # Whatever the manager's slice hands down, the manager has.
    drop_in = Path("/run/systemd/system/user-1001.slice.d/delegate.conf")
    drop_in.parent.mkdir(exist_ok=True)
    drop_in.write_text("[Slice]\nDisableControllers=memory\n")
    cleanup.callback(drop_in.unlink)
    systemctl(ROOT, "daemon-reload")
    systemctl(ROOT, "start", "user@1001.service")
    cleanup.callback(ROOT.run, "install", "-d", "-m700", "-o1001", "-g1001", "/run/user/1001")
    cleanup.callback(systemctl, ROOT, "stop", "user-1001.slice", "user-runtime-dir@1001.service")
    jobhook.configure(require_kernel_limits=True)
    message = jobhook.as_user(OTHER)("run", "--job-memory", "64M", "--", "true", status=125).stderr
    assert "memory" in message and "Delegate" in message


@pytest.mark.ci
@pytest.mark.parametrize("is_beneath_run", [False, True])
@ways("podman crun filter rootless systemd")
def test_the_kernel_holds_a_podman_that_has_the_cgroupfs_manager(engine, jobhook, way, is_beneath_run):
    """As on GitHub's Ubuntu 24.04, where the steps run in a system service."""
    engine.program.append("--cgroup-manager=cgroupfs")
    prefix = ["jobhook", "run", "--job", jobhook.job, "--memory=150M", "--"] * is_beneath_run
    keys = {"job": None} if is_beneath_run else {"job.memory": "150M"}
    way.user.run(*prefix, *engine.command("exec hog 400 600", keys, flags=["--rm"]), status=137)
    report = jobhook.ended()
    assert {task["enforcement"]["memory"] for task in tasks(report)} == {"kernel"}
    assert report["outcome"] == "out-of-memory"
