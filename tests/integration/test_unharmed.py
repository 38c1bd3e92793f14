"""What jobhook does to the work: it cuts nothing short unseen, and its own troubles harm nothing."""

import gzip
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import MIB, PATIENCE, ROOT, host, leftover_names, only_task, tasks, wait_for, ways
from harness.api import FLAGS, IMAGE, api_of
from harness.engine import until
from harness.jobhook import PROGRAM

OBEYS = "trap 'exit 0' TERM; touch ready; sleep 600 & wait"
SOON = "10s" if host.EMULATED else "1s"


@pytest.fixture
def run(jobhook, share):
    def start(script, *flags, **options):
        return jobhook("run", "--job", jobhook.job, *flags, "--", "bash", "-c", script, cwd=share, **options)

    return start


@pytest.fixture
def begin(jobhook, spawn, share):
    def start(script, *flags):
        words = PROGRAM, "run", "--job", jobhook.job, *flags, "--", "sh", "-c", script
        process = spawn(*words, stderr=subprocess.PIPE)
        wait_for((share / "ready").exists, "the command to be ready")
        return process

    return start


@ways("host")
@pytest.mark.parametrize("flags", ["--time", "--step-time", "--check --time"])
def test_a_command_that_exits_with_0_at_its_time_limit_gives_124(run, flags):
    assert "time limit" in run(OBEYS, *flags.split(), SOON, status=124).stderr


@ways("host")
@pytest.mark.parametrize("command", ["end", "kill", "kill --signal=TERM"])
def test_a_command_that_exits_with_0_when_it_is_stopped_gives_143(jobhook, begin, command):
    process = begin(OBEYS, "--check")
    jobhook(*command.split(), jobhook.job)
    assert process.wait(PATIENCE) == 143
    assert f"stopped by jobhook {command.split()[0]}" in process.stderr.read()


@ways("host")
def test_a_signal_from_the_caller_leaves_the_status_alone(begin):
    process = begin(OBEYS)
    process.terminate()
    assert process.wait(PATIENCE) == 0


@pytest.mark.ci
@ways("host")
@pytest.mark.parametrize(
    "script",
    [
        "seq 9 > >(sleep 2; gzip > out.gz)",
        "{ sleep 2; seq 9; } | gzip > out.gz &",
        "seq 9 > >(sleep 2; gzip) ",
        "(sleep 0.9 > first; sleep 0.3; seq 9 | gzip > out.gz) &",
        "{ sleep 0.1; seq 9; } | { sleep 2; gzip > out.gz; } &",
        "(for n in $(seq 9); do sleep 0.2; echo $n | gzip; done) & ",
    ],
)
def test_a_leftover_that_is_writing_gets_the_time_to_finish(jobhook, way, spawn, share, script):
    jobhook.configure(grace="60s")
    with open(share / ("log" if "out.gz" in script else "out.gz"), "w") as output:
        process = spawn(PROGRAM, "run", "--check", "--", "bash", "-c", script, stdout=output)
    assert process.wait(PATIENCE) == 0
    assert gzip.decompress((share / "out.gz").read_bytes()).split() == [b"%d" % n for n in range(1, 10)]


@ways("host")
@pytest.mark.parametrize("script", ["sleep 600 &", "setsid sleep 600 > file &"])
def test_an_idle_or_detached_leftover_is_killed_at_once_and_named(jobhook, spawn, share, script):
    jobhook.configure(grace="600s")
    with open(share / "log", "w") as log:
        assert spawn(PROGRAM, "run", "--", "bash", "-c", script, stdout=log, stderr=log).wait(PATIENCE) == 0
    assert "left 1 process running: sleep (pid" in (share / "log").read_text()


@ways("host")
def test_a_writer_that_never_finishes_has_only_the_grace_time(jobhook, run):
    assert "sleep (pid" in run("sleep 600 > file &").stderr
    assert leftover_names(jobhook.report()) == ["sleep"]


@pytest.mark.root
@pytest.mark.sandbox
@ways("host")
@pytest.mark.parametrize("flags", ["--time=2s", "--time=9s --job-warn=USR2@7s"])
def test_the_server_of_the_work_s_files_outlives_the_signal(jobhook, run, share, cleanup, flags):
    jobhook.configure(grace="20s")
    for folder in "data", "mounted":
        (share / folder).mkdir()
    cleanup.callback(ROOT.run, "umount", "-l", share / "mounted", status=None)
    script = """bindfs data mounted
        trap 'sleep 0.5; echo saved > mounted/state; umount mounted; exit 0' TERM USR2
        sleep 600 & wait"""
    run(script, *flags.split(), status=0 if "warn" in flags else 124)
    assert (share / "data/state").read_text() == "saved\n"


@pytest.mark.ci
@ways("docker")
def test_the_largest_dies_whatever_the_caller_s_oom_score(jobhook, share, cleanup):
    api = api_of("docker")
    cleanup.callback(api.remove_all)
    script = f"""for size in 120 110 100; do
            docker run -d --name c$size -v $PWD:/share {FLAGS} {IMAGE} hog $size 600 /share/$size
            {until('$size')}
        done
        docker exec c110 cat /proc/self/oom_score_adj /proc/1/oom_score_adj > scores
        cat /proc/self/oom_score_adj >> scores"""
    command = api.command(script, "--job", jobhook.job, "--memory=300M")
    ROOT.run("choom", "-n", 500, "--", *command, env=api.env, cwd=share, timeout=3 * PATIENCE)
    report = jobhook.report()
    names = {(step["step"], task["task"]): task["name"] for step in report["steps"] for task in step["tasks"]}
    assert [names[kill["step"], kill["task"]] for kill in report["oom_kills"]] == ["c120"]
    assert (share / "scores").read_text().split() == ["500"] * 3


# The sandbox's root may not lower its score.
@pytest.mark.ci
@pytest.mark.guest
@ways("host|bare root kernel")
def test_a_caller_that_the_kernel_never_kills_does_not_make_its_job_spin(engine, jobhook, cleanup):
    score = Path("/proc/self/oom_score_adj")
    cleanup.callback(score.write_text, score.read_text())
    score.write_text("-1000")
    engine.run("hog 200 600; exit 0", {"job.memory": "64M"})
    assert jobhook.ended()["outcome"] == "out-of-memory"


@pytest.fixture
def log_out(way, jobhook, cleanup):
    """Takes jobhook's part of the user's runtime directory away, and the right to make it again."""
    session = way.user.state.parent
    jobhook.expect_error(f"{session}/.*No such file")

    def delete():
        os.chmod(session, 0o500)
        cleanup.callback(os.chmod, session, 0o700)
        # A watcher may be writing there.
        wait_for(lambda: shutil.rmtree(way.user.state, ignore_errors=True) or not way.user.state.exists())

    return delete


@ways("host rootless no-cgroup")
@pytest.mark.parametrize("loses_watcher", [False, True])
def test_a_job_outlives_its_user_s_logout(jobhook, begin, share, log_out, loses_watcher):
    process = begin(f"touch ready; {until('go')}; hog 200 600; sleep 600 & exit 7", "--memory=64M")
    log_out()
    if loses_watcher:
        host.kill_and_wait(*host.watchers())
    (share / "go").touch()
    assert process.wait(PATIENCE) == 7 and " lost " in process.stderr.read()
    report = jobhook.ended()
    assert (report["outcome"], leftover_names(report)) == ("out-of-memory", ["sleep"])


@ways("host rootless no-cgroup")
def test_a_logout_at_the_end_changes_no_status_and_ends_no_other_owner(jobhook, begin, share, log_out):
    first = begin(f"touch ready; {until('first')}", "--step=first", "--check")
    (share / "ready").unlink()
    second = begin(f"touch ready; {until('second')}; jobhook run -- true", "--step=second", "--check")
    log_out()
    (share / "first").touch()
    assert first.wait(PATIENCE) == 0, first.stderr.read()
    time.sleep(1)
    (share / "second").touch()
    assert second.wait(PATIENCE) == 0, second.stderr.read()
    assert [task["exit_code"] for task in tasks(jobhook.ended())] == [0, 0, 0]


@pytest.fixture
def shm_file(cleanup):
    path = Path("/dev/shm/table")
    cleanup.callback(path.unlink, missing_ok=True)
    cleanup.callback(path.with_name("neighbour").unlink, missing_ok=True)
    return path


@ways("host")
def test_the_report_names_what_a_killed_command_left_in_dev_shm(jobhook, begin, shm_file):
    process = begin(f"exec 3> {shm_file}; head -c 20M /dev/zero >&3; touch ready; sleep 600")
    shm_file.with_name("neighbour").write_bytes(bytes(8 * MIB))
    jobhook("end", jobhook.job)
    process.wait(PATIENCE)
    assert only_task(jobhook.report())["left_in_shm"] == [{"name": "table", "size": 20 * MIB}]
    assert "left /dev/shm/table (20 MiB)" in jobhook.text()


@ways("host kernel")
def test_a_file_that_was_never_seen_open_is_known_by_the_cgroup_s_charge(jobhook, run, shm_file):
    run(f"fallocate -l 20M {shm_file}")
    assert only_task(jobhook.report())["left_in_shm"] == [{"name": "table", "size": 20 * MIB}]
