"""A process that broke no limit lives."""

import shutil

import pytest
from harness import MIB, PATIENCE, alive, host, leftover_names, wait_for, ways
from harness.engine import until
from harness.jobhook import PROGRAM


@ways("host no-cgroup")
@pytest.mark.parametrize("how", ["vfork", "hidden", "mapped", "private"])
def test_each_page_counts_once(engine, jobhook, how):
    engine.run(f"exec keeps {how} 110 2", {"job.memory": "180M"})
    report = jobhook.ended()
    assert report["oom_kills"] == []
    assert 105 * MIB < report["memory"]["peak_without_cache"] < 125 * MIB


@ways("host no-cgroup")
def test_a_vfork_counts_once_where_kcmp_is_refused(way, share):
    refusing = ["strace", "-f", "--seccomp-bpf", "-o/dev/null", "--trace=kcmp", "--inject=kcmp:error=EPERM"]
    way.user.run(*refusing, PROGRAM, "run", "--memory=180M", "--", "keeps", "vfork", "110", "2")


@ways("host no-cgroup")
def test_a_process_that_hides_its_mappings_is_still_limited_and_gets_no_advice(engine, jobhook):
    engine.run("exec keeps hidden 100 600", {"job.memory": "64M"}, status=137)
    engine.run("exec keeps hidden 40 2")
    text = " ".join(jobhook("report", jobhook.job).stdout.split())
    assert "more than was counted" in text and "Ask for" not in text


@ways("host no-cgroup")
def test_the_user_s_cap_counts_another_job_s_shared_pages_once(engine, jobhook):
    jobhook.configure(user_memory="200M")
    engine.start("exec sharers 12 9 ready", {"job": "other"})
    engine.wait_for_file("ready")
    engine.run("sleep 1.5; hog 160 1")


@ways("host no-cgroup")
def test_the_user_s_cap_is_not_enforced_on_an_old_figure(engine, jobhook):
    jobhook.configure(user_memory="200M")
    engine.start("hog 90 600 full & echo $! >hog; exec sleep 600", {"job": "other"})
    engine.wait_for_file("full")
    jobhook.report_when(lambda report: (report["memory"]["peak"] or 0) > 89 * MIB, "the hog to show", "other")
    engine.run("sleep 1; kill -9 $(cat hog); hog 160 1")


@ways("host no-cgroup")
def test_the_user_s_cap_still_holds(engine, jobhook):
    jobhook.configure(user_memory="200M")
    engine.start_holding(80, {"job": "other"})
    engine.run("exec hog 160 600", status=137)
    assert [kill["limit_level"] for kill in jobhook.ended()["oom_kills"]] == ["user"]


def fail_later(spec):
    spec["process"]["args"] = ["/no/such/program"]


@pytest.mark.ci
@ways("bare")
def test_a_failed_start_gives_adopted_processes_back(engine, jobhook, spawn):
    jobhook.configure(allow=["join", "extern-pids"])
    process = spawn("sleep", "600")
    origin = host.cgroup_of(process.pid)
    assert engine.run("", {"extern-pids": process.pid}, status=None, edit=fail_later).returncode != 0
    wait_for(lambda: not host.watchers(), "the job to end")
    assert alive(process.pid)
    if "rootless" in engine.way and "systemd" in engine.way:
        # It came from a cgroup of root's, which a plain user can't enter.
        assert host.cgroup_of(process.pid).match("user@*.service/app.slice/jobhook-*.scope")
    else:
        assert host.cgroup_of(process.pid) == origin
    process.kill()


@ways("ctr wrapper")
def test_so_does_one_under_containerd(engine, jobhook, spawn):
    jobhook.configure(allow=["join", "extern-pids"])
    process = spawn("sleep", "600")
    *words, _, _, _ = engine.arguments(engine.new_name(), "", {"extern-pids": process.pid})
    engine("run", "--rm", *words, "/no/such/program", status=1)
    wait_for(lambda: not host.watchers(), "the job to end")
    assert alive(process.pid)


@ways("host")
def test_so_does_a_command_that_can_t_be_run(jobhook, spawn, share):
    (share / "script").write_text("#!/no/such/shell\n")
    (share / "script").chmod(0o755)
    process = spawn("sleep", "600")
    jobhook("run", "--extern-pids", process.pid, "--", share / "script", status=127)
    assert alive(process.pid)
    process.kill()


@ways("bare|host")
def test_a_task_that_ran_and_failed_takes_them_along(engine, jobhook, spawn):
    jobhook.configure(allow=["join", "extern-pids"])
    process = spawn("sleep", "600")
    engine.run("sleep 0.5; exit 1", {"extern-pids": process.pid}, status=1)
    assert process.wait(PATIENCE) < 0


HELPERS = {
    "passt.avx2": "--config-net --netns /run/netns/n",
    "conmon": "-b /bundle -c id -r /usr/bin/crun -u id",  # As CRI-O starts it.
}


@ways("host")
@pytest.mark.parametrize("name", HELPERS)
def test_an_engine_s_helper_is_spared(engine, jobhook, share, name):
    shutil.copy("/bin/sh", share / name)
    helper = f"./{name} -c 'echo $$ >pid; {until('leave')}' {HELPERS[name]} >/dev/null 2>&1 &"
    engine.run(f"{helper} {until('pid')}")
    pid = int(host.read(share / "pid"))
    assert alive(pid) and leftover_names(jobhook.ended()) == []
    engine.signal("leave")
    wait_for(lambda: not alive(pid), "the helper to exit")
