"""Where one task ends and another, or a stranger, begins."""

import subprocess

import pytest
from harness import MIB, alive, host, wait_for, ways
from harness.bare import make_spec, write_bundle
from harness.engine import until
from harness.jobhook import PROGRAM

LIMIT = {"job.memory": "64M"}
NO_JOB = {"job": None}


def in_cgroup(path):
    return lambda spec: spec["linux"].update(cgroupsPath=path)


@ways("bare crun hooks root cgroupfs")
def test_a_container_that_later_shares_the_cgroup_is_neither_limited_nor_killed(engine, jobhook, cleanup):
    def share_a_cgroup(spec):
        # The first container's id is a part of the path, but is not its name.
        spec["linux"]["cgroupsPath"] = f"/{engine.names[0]}-and-others"

    task = engine.start(keys=LIMIT, pid_host=True, edit=share_a_cgroup)
    stranger = engine.start(keys=NO_JOB, pid_host=True, edit=share_a_cgroup)
    assert host.memory_limit_on(stranger.pid) is None
    host.kill_and_wait(task.pid)
    assert jobhook.ended()["steps"][0]["tasks"][0]["leftovers"] == []
    assert alive(stranger.pid)


@ways("bare crun hooks root cgroupfs")
def test_a_dead_task_s_cgroup_path_does_not_lead_to_its_next_user(engine, jobhook):
    task = engine.start(pid_host=True, edit=lambda spec: spec["hooks"].pop("poststop"))
    path = "/" + host.cgroup_of(task.pid).name
    host.kill_and_wait(*host.watchers(), task.pid)
    task.remove()
    stranger = engine.start(keys=NO_JOB, pid_host=True, edit=in_cgroup(path))
    assert jobhook.ended()["outcome"] == "lost"
    assert alive(stranger.pid)


@ways("bare crun filter root cgroupfs")
def test_the_limit_of_a_cgroup_that_was_made_for_the_container_is_kept(engine, jobhook, cleanup):
    group = host.make_limited_cgroup(f"made{jobhook.job}", "32M")
    task = engine.start(keys=LIMIT, edit=in_cgroup(f"/{group.name}"))
    limit = host.memory_limit_on(task.pid)
    task.remove()
    jobhook.ended()
    host.remove_cgroup(group.name)
    assert limit == 32 * MIB


@ways("bare crun hooks rootless")
def test_a_container_that_a_command_runs_directly_counts_once(engine, jobhook, way, share):
    bundle = write_bundle(way.user, name := engine.new_name(), make_spec(engine, "hog 40 1", {}))
    jobhook("run", "--job", jobhook.job, "--job-memory=64M", "--", "crun", "run", "--bundle", bundle, name)
    report = jobhook.ended()
    # Before Linux 6.15 only a parent learns a container's exit code for certain.
    assert report["outcome"] in ["completed"] + ["unknown"] * (host.KERNEL < (6, 15))
    assert report["oom_kills"] == []


@ways("host")
def test_a_nested_command_does_not_escape_its_step_s_limit(engine, jobhook):
    engine.run(f"{PROGRAM} run -- hog 200 5", {"step.memory": "32M"}, status=137)
    assert [kill["limit_level"] for kill in jobhook.ended()["oom_kills"]] == ["step"]


@ways("host")
def test_an_adopted_process_s_orphan_ends_with_the_job(jobhook, spawn, share):
    parent = spawn("sh", "-c", f"{until('fork')}; hog 20 600 ready & echo $! >child; {until('exit')}")
    jobhook("create", jobhook.job)
    jobhook("adopt", jobhook.job, parent.pid)
    (share / "fork").touch()
    jobhook.report_when(lambda report: (report["memory"]["peak"] or 0) > 20 * MIB, "the child to be seen")
    (share / "exit").touch()
    parent.wait(host.PATIENCE)
    jobhook("end", jobhook.job)
    child = int(host.read(share / "child"))
    survived = alive(child)
    host.kill_and_wait(*[child] * survived)
    assert not survived


@ways("host")
def test_an_adopted_process_is_asked_to_stop_before_it_is_killed(jobhook, spawn, share):
    jobhook.configure(grace="20s")
    process = spawn("sh", "-c", f"trap 'exit 7' TERM; : >ready; {until('never')}", stderr=subprocess.DEVNULL)
    wait_for((share / "ready").exists)
    jobhook("create", jobhook.job)
    jobhook("adopt", jobhook.job, process.pid)
    jobhook("end", jobhook.job)
    assert process.wait(host.PATIENCE) == 7


@ways("host rootless")
def test_shared_memory_goes_even_if_the_workload_has_locked_it(engine, way):
    engine.run("cd $JOBHOOK_SHM && mkdir locked && : >locked/file && chmod 0 locked", {"job.shm": "1M"})
    assert list(next(way.user.state.glob("*/runs")).iterdir()) == []


@ways("host rootless no-cgroup")
@pytest.mark.parametrize("victim", ["task", "stranger"])
def test_a_kill_in_a_shared_cgroup_is_the_task_s_only_if_it_was_the_victim(engine, jobhook, spawn, cleanup, victim):
    group = host.make_limited_cgroup(f"shared{jobhook.job}", "48M")
    cleanup.callback(host.remove_cgroup, group.name)
    # On v2 a move also takes the right to write to the common ancestor.
    for level in (group, group.parent):
        (level / "cgroup.procs").chmod(0o666)
    cleanup.callback((group.parent / "cgroup.procs").chmod, 0o644)
    enter = ["sh", "-c", f'echo 0 >{group}/cgroup.procs && exec "$@"', "sh"]
    script = until("go") + "; exec hog 200" * (victim == "task")
    command = spawn(*enter, *engine.command(": >ready; " + script, None))
    engine.wait_for_file("ready")
    jobhook.report_when(lambda report: report["process_peak"], "the first sample")
    if victim == "stranger":
        engine.user.run(*enter, "hog", 200, status=-9)
    engine.signal("go")
    command.wait(host.PATIENCE)
    kills = [(kill["limit_level"], kill["killed_by"]) for kill in jobhook.ended()["oom_kills"]]
    assert kills == [("outside", "kernel")] * (victim == "task")
