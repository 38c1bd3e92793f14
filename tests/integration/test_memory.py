"""Memory limits of jobs, steps and users, and the record of what they killed."""

import contextlib
import os
import re
import signal
import time

import pytest
from harness import MIB, alive, host, only_task, tasks, wait_for, ways
from harness.engine import until

TOO_MUCH = "hog 200 600; exit 0"
FILL_CACHE = "for i in $(seq 12); do dd if=/dev/zero of=file$i bs=1M count=8 conv=fsync; done"


def kills(report):
    return [(kill["step"], kill["limit_level"]) for kill in report["oom_kills"]]


@ways("")
def test_an_oom_kill_is_reported_even_when_init_exits_zero(engine, jobhook, way):
    engine.run(TOO_MUCH, {"step": "build", "job.memory": "48M"})
    report = jobhook.ended()
    assert report["outcome"] == "out-of-memory"
    assert kills(report) == [("build", "job")]
    # A sampled container's own cgroup has the job's limit too, so either may come first.
    killers = ["kernel"] * ("cgroup" in way) + ["jobhook"] * ("sampled" in way)
    assert report["oom_kills"][0]["killed_by"] in killers
    # A plain user has no kernel log, and this victim lives for less than a scan.
    may_be_unknown = "rootless" in way and report["oom_kills"][0]["killed_by"] == "kernel"
    assert report["oom_kills"][0]["name"] in ["hog"] + [None] * may_be_unknown
    assert only_task(report)["enforcement"]["memory"] == way.enforcement


@pytest.mark.ci
@ways("")
def test_a_step_s_limit_is_named_when_it_kills(engine, jobhook):
    engine.run(TOO_MUCH, {"step": "build", "step.memory": "48M", "job.memory": "512M"})
    assert kills(jobhook.ended()) == [("build", "step")]


@ways("")
def test_two_steps_that_fit_singly_but_not_together_hit_the_job_s_limit(engine, jobhook):
    db = engine.start_holding(30, {"step": "db", "step.memory": "90M", "job.memory": "96M"})
    engine.run("hog 75 600; exit 0", {"step": "test", "step.memory": "90M"})
    assert alive(db.pid)
    db.remove()
    assert kills(jobhook.ended()) == [("test", "job")]
    text = jobhook("report", jobhook.job).stdout
    assert "out of memory" in text and "96" in text and "test" in text


@ways("")
def test_the_tasks_of_a_step_share_its_limit(engine, jobhook):
    first = engine.start_holding(30, {"step": "ranks", "rank": "0", "step.memory": "96M"})
    engine.run("hog 75 600; exit 0", {"step": "ranks", "rank": "1"})
    first.remove()
    report = jobhook.ended()
    assert [(task["task"], task["rank"]) for task in tasks(report)] == [(0, "0"), (1, "1")]
    assert [(kill["task"], kill["limit_level"]) for kill in report["oom_kills"]] == [(1, "step")]


@ways("")
def test_one_job_s_limit_spares_another_job(engine, jobhook):
    neighbour = engine.start_holding(100, {"job": "neighbour", "job.memory": "256M"})
    engine.run(TOO_MUCH, {"job.memory": "48M"})
    assert alive(neighbour.pid)
    assert jobhook.report("neighbour")["oom_kills"] == []


@ways("")
def test_every_oom_kill_is_counted(engine, jobhook):
    engine.run("for i in 1 2 3; do hog 200 600; done; exit 0", {"job.memory": "48M"})
    report = jobhook.ended()
    assert [level for _, level in kills(report)] == ["job"] * 3


@ways("")
def test_exit_code_137_alone_is_no_oom_kill(engine, jobhook):
    engine.run("sh -c 'kill -9 $$'; exit 137", {"job.memory": "48M"}, status=137)
    report = jobhook.ended()
    assert report["oom_kills"] == []
    assert report["outcome"] in ("failed", "unknown")
    jobhook("check", jobhook.job)


@pytest.mark.ci
@ways("container cgroup")
def test_the_engine_s_own_lower_limit_still_holds(engine, jobhook):
    task = engine.start(
        f"{until('go')}; hog 200 600; touch killed; sleep 600", {"job.memory": "512M"}, memory=48 * MIB
    )
    assert host.memory_limit_on(task.pid) == 48 * MIB
    engine.signal("go")
    engine.wait_for_file("killed")
    task.remove()
    assert [level for _, level in kills(jobhook.ended())] == ["container"]


@ways("container kernel")
def test_the_engine_s_higher_limit_doesn_t_loosen_the_job_s(engine):
    task = engine.start(keys={"job.memory": "64M"}, memory=512 * MIB)
    assert host.memory_limit_on(task.pid) == 64 * MIB


@pytest.mark.main
@ways("execs")
def test_what_exec_starts_counts_and_its_kill_shows_while_the_job_runs(engine, jobhook):
    task = engine.start(keys={"job.memory": "48M"})
    task.exec("sleep 0.2; hog 200 600; exit 0")
    report = jobhook.report_when(lambda report: report["oom_kills"], "the kill to show")
    assert (report["state"], report["outcome"]) == ("running", None)
    assert [level for _, level in kills(report)] == ["job"]
    assert alive(task.pid)
    jobhook("check", jobhook.job, status=3)


@ways("kernel")
def test_page_cache_hits_the_limit_but_kills_nothing(engine, jobhook):
    engine.run(FILL_CACHE, {"job.memory": "48M"})
    report = jobhook.ended()
    assert report["oom_kills"] == []
    assert report["memory"]["limit_hits"] > 0
    assert report["memory"]["peak"] > 44 * MIB
    assert report["memory"]["peak_without_cache"] < 24 * MIB
    jobhook("check", jobhook.job)


@ways("kernel")
def test_cache_is_not_taken_for_held_memory_when_the_kernel_s_statistics_stall(engine, jobhook):
    task = engine.start(f"{until('go')}; {FILL_CACHE}; : >full; {until('stop')}", {"job.memory": "256M"})
    job = next(group for group in host.cgroup_of(task.pid).parents if "job_" in group.name and "step_" not in group.name)
    engine.signal("go")
    # A read that races with the task's writes is what stalls them.
    deadline = time.monotonic() + host.PATIENCE
    while not (engine.share / "full").exists() and time.monotonic() < deadline:
        host.read(job / "memory.stat")
    engine.signal("stop")
    task.wait()
    memory = jobhook.ended()["memory"]
    assert memory["peak"] > 96 * MIB and memory["peak_without_cache"] < 24 * MIB


@pytest.mark.ci
@ways("placed")
def test_user_memory_caps_all_of_a_user_s_jobs(engine, jobhook):
    jobhook.configure(user_memory="96M")
    neighbour = engine.start_holding(30, {"job": "neighbour"})
    engine.run("hog 80 600; exit 0", {"step": "test", "job.memory": "512M"})
    assert alive(neighbour.pid)
    assert kills(jobhook.ended()) == [("test", "user")]


@ways("")
def test_a_default_limit_applies_to_a_job_that_names_none(engine, jobhook):
    jobhook.configure(defaults={"job.memory": "48M"})
    engine.run(TOO_MUCH)
    assert jobhook.ended()["outcome"] == "out-of-memory"


@pytest.mark.ci
@pytest.mark.guest
@ways("kernel root")
def test_the_victim_is_named_from_the_kernel_log(engine, jobhook):
    engine.run("hog 200 600 & echo $! >victim; wait; exit 0", {"job.memory": "48M"}, pid_host=True)
    (kill,) = jobhook.ended()["oom_kills"]
    assert (kill["pid"], kill["name"]) == (int(host.read(engine.share / "victim")), "hog")


@pytest.mark.ci
@pytest.mark.guest
@ways("bare crun filter root systemd")
def test_every_victim_is_named_when_the_kernel_splits_its_line(engine, jobhook, cleanup):
    # As long as a Kubernetes pod's. The kernel logs only ten kills in five seconds, whoever they were.
    top = "kubepods.slice"
    parent = f"kubepods-burstable-pod{'0' * 50}.slice"
    cleanup.callback(host.ROOT.run, "systemctl", "stop", top)
    time.sleep(5)
    script = "for i in 1 2 3 4 5 6; do hog 200 600 & echo $! >>victims; wait; done"
    engine.run(script, {"job.memory": "16M"}, pid_host=True, parent=parent)
    assert re.search(r"oom-kill:.*,task_memcg=$", host.ROOT.run("dmesg").stdout, re.MULTILINE)
    victims = [(int(pid), "hog", "job") for pid in host.read(engine.share / "victims").split()]
    assert [(kill["pid"], kill["name"], kill["limit_level"]) for kill in jobhook.ended()["oom_kills"]] == victims


@contextlib.contextmanager
def watcher_stopped():
    (watcher,) = host.watchers()
    os.kill(watcher, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(watcher, signal.SIGCONT)


@contextlib.contextmanager
def watcher_stopped_until_gone(task):
    leaf = host.cgroup_of(task.pid)
    scope = next(group for group in (leaf, leaf.parent) if group.suffix == ".scope")
    with watcher_stopped():
        yield
        wait_for(lambda: not scope.exists(), "systemd to remove the cgroup")


@pytest.mark.ci
@pytest.mark.guest
@pytest.mark.every_way
@ways("bare crun hooks|filter systemd")
def test_a_kill_keeps_its_level_while_the_container_s_cgroup_is_half_removed(engine, jobhook):
    task = engine.start(f"{until('go')}; hog 200 600; touch killed; sleep 600", {"job.memory": "48M"})
    leaf = host.cgroup_of(task.pid)
    with watcher_stopped():
        engine.signal("go")
        engine.wait_for_file("killed")
        # A removal begins in the same way, but is over too soon for a test to meet.
        (leaf.parent / "cgroup.subtree_control").write_text("-memory")
        assert leaf.exists() and not (leaf / "memory.max").exists()
        time.sleep(1)  # So that the watcher's next look at the limit is due.
    report = jobhook.report_when(lambda report: report["oom_kills"], "the kill to show")
    assert [(kill["limit_level"], kill["limit"]) for kill in report["oom_kills"]] == [("job", 48 * MIB)]


@pytest.mark.ci
@pytest.mark.guest
@pytest.mark.every_way
@ways("bare hooks systemd")
def test_a_kill_at_a_cap_is_the_job_s_even_once_the_container_s_cgroup_has_gone(engine, jobhook):
    task = engine.start(f"{until('go')}; {TOO_MUCH}", {"job.memory": "48M"})
    with watcher_stopped_until_gone(task):
        engine.signal("go")
    report = jobhook.ended()
    assert [(kill["limit_level"], kill["limit"]) for kill in report["oom_kills"]] == [("job", 48 * MIB)]
    assert report["oom_kills_complete"]


@pytest.mark.guest
@pytest.mark.every_way
@ways("podman hooks systemd rootless")
def test_a_kill_that_went_with_its_cgroup_is_told_from_its_neighbours(engine, jobhook):
    task = engine.start(f"{until('go')}; hog 200 600; {TOO_MUCH}", {"job.memory": "48M"})
    engine.run(TOO_MUCH, {"job": None}, memory=32 * MIB)
    engine.start("hog 200 600; touch killed; sleep 600", {"job": None}, memory=32 * MIB)
    engine.wait_for_file("killed")
    jobhook("update", jobhook.job, "--memory", "40M")  # It returns once the watcher has caught up.
    with watcher_stopped_until_gone(task):
        engine.signal("go")
    report = jobhook.ended()
    assert [(kill["limit_level"], kill["limit"]) for kill in report["oom_kills"]] == [("job", 40 * MIB)] * 2
    assert report["oom_kills_complete"]


@pytest.mark.ci
@pytest.mark.guest
@ways("bare crun hooks systemd rootless")
@pytest.mark.parametrize("neighbour_stays", [True, False])
def test_a_neighbour_s_kill_is_not_put_on_a_cgroup_that_has_gone(engine, jobhook, neighbour_stays):
    task = engine.start(until("go"), {"job.memory": "48M"})
    with watcher_stopped_until_gone(task):
        neighbour = engine.start("hog 200 600; touch killed; sleep 600", {"job": None}, memory=32 * MIB)
        engine.wait_for_file("killed")
        if not neighbour_stays:
            neighbour.remove()
        engine.signal("go")
    report = jobhook.ended()
    assert (report["oom_kills"], report["oom_kills_complete"]) == ([], neighbour_stays)


@pytest.mark.guest
@ways("bare runc filter systemd rootless")
def test_a_parent_that_exits_after_an_unseen_victim_is_not_named(engine, jobhook, share, spawn):
    for name in ("go", "stop"):
        os.mkfifo(share / name)
        (share / name).chmod(0o666)
    task = engine.start("read x <go; hog 200 600; : >killed; read x <stop; exit 0", {"job.memory": "48M"})
    calls = share / "calls"
    with watcher_stopped():
        (share / "go").write_text("\n")
        engine.wait_for_file("killed")
        # The watcher makes this call once it has listed the shell, and before it picks the victim.
        hold = "--trace=process_mrelease", "--inject=process_mrelease:delay_enter=5s:when=1"
        spawn("strace", "-q", "-o", calls, *hold, "-p", host.watchers()[0], user=host.ROOT)
        wait_for(lambda: "SIGSTOP" in host.read(calls), "strace to attach")
    wait_for(lambda: host.read(calls).count("process_mrelease(") >= 1, "the watcher to be held")
    (share / "stop").write_text("\n")
    task.wait()
    assert [(kill["pid"], kill["name"]) for kill in jobhook.ended()["oom_kills"]] == [(None, None)]


@pytest.mark.ci
@ways("bare crun filter kernel")
def test_a_victim_is_not_read_between_the_event_and_its_release(engine, jobhook, share, spawn):
    hogs = "for i in $(seq 200); do [ -e enough ] && break; hog 200 600 & echo $! >>victims; wait; sleep 0.2; done"
    engine.start(f"{until('go')}; {hogs}; touch done; sleep 600", {"job.memory": "48M"}, pid_host=True)
    (watcher,) = host.watchers()
    calls = share / "calls"
    with watcher_stopped():
        trace = "--trace=openat,process_mrelease"
        spawn("strace", "-q", "-y", "-o", calls, trace, "-p", watcher, user=host.ROOT)
        wait_for(lambda: "SIGSTOP" in host.read(calls), "strace to attach")
    engine.signal("go")

    def seen():
        steps = re.findall(r'"/proc/(\d+)/(comm|stat|status|cmdline)"|(process_mrelease)', host.read(calls))
        return steps, host.read(share / "victims").split()

    # Its name is read when memory runs out, which does not hold its memory. A traced watcher can come too late.
    def has_met_a_victim():
        steps, victims = seen()
        return len(victims) >= 5 and any(pid in victims and file == "comm" for pid, file, _ in steps)

    wait_for(has_met_a_victim, "the watcher to meet a victim")
    engine.signal("enough")
    engine.wait_for_file("done")
    wait_for(lambda: len(jobhook.report()["oom_kills"]) == len(seen()[1]), "the kills")
    (steps, victims), unreleased = seen(), set()
    for pid, file, release in steps:
        assert file == "comm" or pid not in unreleased
        unreleased = set() if release else unreleased | {pid} & set(victims) if file == "comm" else unreleased


@pytest.mark.ci
@pytest.mark.guest
@ways("bare crun filter systemd rootless")
@pytest.mark.parametrize("watcher_is_late", [True, False])
def test_a_process_that_the_script_kills_after_an_oom_kill_is_not_named(engine, jobhook, watcher_is_late):
    script = f"pauses & {until('go')}; hog 200; kill -9 $!; : >killed; exec sleep 600"
    engine.start(script, {"job.memory": "48M"})
    jobhook.report_when(lambda report: "pauses" in str(only_task(report)["processes"]), "a scan")
    with watcher_stopped() if watcher_is_late else contextlib.nullcontext():
        engine.signal("go")
        engine.wait_for_file("killed")
    (kill,) = jobhook.report_when(lambda report: report["oom_kills"], "the kill")["oom_kills"]
    assert kill["name"] in ("hog", None)


@ways("placed")
def test_a_victim_that_the_watcher_had_seen_is_named(engine, jobhook, way):
    db = engine.start_holding(70, {"step": "db", "job.memory": "96M"})
    wait_for(lambda: (jobhook.report()["memory"]["peak_without_cache"] or 0) > 70 * MIB, "a sample")
    # A host command that is the victim owns the job, so this one may be stopped too.
    engine.run("hog 40", {"step": "test"}, status=None if "host" in way else 0)
    db.wait()
    (kill,) = jobhook.ended()["oom_kills"]
    # With no kernel log, and no status in the pidfd, a victim that was reaped first can't be known.
    may_be_unknown = "rootless" in way and host.KERNEL < (6, 15)
    answers = [("db", db.pid, "hog")] + [("db", None, None)] * may_be_unknown
    assert (kill["step"], kill["pid"], kill["name"]) in answers


@ways("")
@pytest.mark.parametrize("policy", ["kill-step", "kill-job"])
def test_on_oom_ends_the_step_or_the_job(engine, jobhook, policy):
    db = engine.start(keys={"step": "db", "job.on-oom": policy})
    peer = engine.start(keys={"step": "test", "step.memory": "64M"})
    engine.start("hog 200 600; sleep 600", {"step": "test"}).wait()
    peer.wait()
    if policy == "kill-job":
        db.wait()
    else:
        assert alive(db.pid)
        db.remove()
    assert jobhook.ended()["outcome"] == "out-of-memory"
