"""`--sudo` makes the job root's, and changes nothing for the command or its user."""

import json
import os
import pty
import signal
import subprocess

import pytest
from harness import MIB, PATIENCE, ROOT, TESTER, alive, host, only_task, sudo, tasks, wait_for
from harness.engine import until
from harness.jobhook import PROGRAM
from harness.matrix import Way

FLAVOURS = ["sudo", pytest.param("sudo-rs", marks=pytest.mark.guest)]


@pytest.fixture
def way():
    return Way("host", "runc", "run", TESTER)


@pytest.fixture(params=FLAVOURS, autouse=True)
def rules(request, cleanup):
    sudo.use(request.param, cleanup)
    return sudo.allow(cleanup, defaults="Defaults use_pty")


@pytest.fixture
def begin(jobhook, spawn, share):
    def start(script, *flags, **options):
        words = PROGRAM, "run", "--sudo", "--job", jobhook.job, *flags, "--", "sh", "-c", script
        process = spawn(*words, start_new_session=True, **options)
        wait_for((share / "ready").exists, "the command to be ready")
        return process

    return start


@pytest.mark.ci
def test_the_command_has_all_that_it_would_have_had(jobhook, share):
    probe = """id; umask; ulimit -a; pwd; grep '^Sig[BI]' /proc/self/status; ls /proc/self/fd; head -c 2
        echo third >&9; env | grep -av '^JOBHOOK_\\|^_=' | sort | od -c; printf %s "$1" | od -c; exit 7"""
    script = """umask 007; ulimit -Sn 333; ulimit -Ss 4000; trap '' HUP; export ODD=$(printf 'a\\377\\nb')
        echo input | { "$@" bash -c "$0" - "$ODD \\\\"; echo $?; cat; } 9>&1"""
    # sudo lowers this one's hard limit, which only a root with CAP_SYS_RESOURCE can undo.
    script = ("ulimit -Sc 12; " if host.SYSTEMD else "ulimit -c 0; ") + script
    env = {"PYTHONPATH": "src", "LD_LIBRARY_PATH": "/lib", "TMPDIR": str(share), "FN": "() { :; }"}
    plain, held = (
        TESTER.run("bash", "-c", script, probe, *prefix, env=env, cwd=share, errors="replace")
        for prefix in ([], [PROGRAM, "run", "--sudo", "--job", jobhook.job, "--memory=64M", "--"])
    )
    assert (held.stdout, held.stderr) == (plain.stdout, "") and plain.stdout.endswith("7\nput\n")
    assert jobhook.report() == jobhook.as_user(ROOT).report()
    assert only_task(jobhook.report())["enforcement"] == {"memory": "kernel"}


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["INT", "TERM", "USR1"])
def test_a_signal_reaches_the_command_once(begin, share, send, name):
    wait = "sleep 0.1 2>&-"
    script = f"trap 'echo got >> got' {name}; touch ready; until [ -e got ]; do {wait}; done; sleep 1; exit 5"
    process = begin(script)
    send(process.pid, getattr(signal, f"SIG{name}"))
    assert process.wait(PATIENCE) == 5 and (share / "got").read_text() == "got\n"


def test_ctrl_c_at_a_terminal_cancels_the_job(jobhook, spawn, share, cleanup):
    master, terminal = pty.openpty()
    cleanup.callback(os.close, master)
    script = "read line; echo $line > ready; exec sleep 600"
    words = "setsid", "--ctty", PROGRAM, "run", "--sudo", "--job", jobhook.job, "--", "sh", "-c", script
    process = spawn(*words, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    os.write(master, b"typed\n")
    wait_for(lambda: host.read(share / "ready") == "typed\n", "the command to read the line")
    os.write(master, b"\x03")
    assert process.wait(PATIENCE) == -signal.SIGINT and jobhook.report()["outcome"] == "cancelled"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_command_goes_with_the_user_s_jobhook(jobhook, begin, share, rules, number):
    process = begin("echo $$ > pid; touch ready; exec sleep 600")
    rules.unlink()
    process.send_signal(number)
    wait_for(lambda: not alive(int(host.read(share / "pid"))), "the command to go")
    assert jobhook.ended()["outcome"] == "cancelled"


def test_the_user_s_commands_work_on_a_held_job(jobhook, begin, spawn, share, rules):
    job = jobhook.job
    jobhook("create", "--sudo", job, "--memory=100M")
    jobhook("run", "--job", job, "--step=plain", "--", "jobhook", "run", "--", "true")
    step = begin(f"touch ready; {until('go')}; hog 200 600; exec sleep 600", "--step=second")
    waiting = spawn(PROGRAM, "wait", job)
    assert [each["job"] for each in jobhook.json("ps")] == [job] and "second" in jobhook("ps", job).stdout
    assert "passes so far" in jobhook("check", job).stdout
    (share / "go").touch()
    wait_for(lambda: jobhook.report()["oom_kills"], "the user to see the kill")
    assert jobhook.json("list")[0]["state"] == "running" and waiting.poll() is None
    jobhook("end", job)
    assert (step.wait(PATIENCE), waiting.wait(PATIENCE)) == (143, 0)
    rules.unlink()
    jobhook("check", job, status=3)
    jobhook("end", job)
    report = jobhook.report()
    assert (report["outcome"], report["memory"]["limit"]) == ("out-of-memory", 100 * MIB)
    assert len(tasks(report)) == 3 and report["escaped"] == []


def test_a_job_that_root_holds_is_never_lost_to_the_user_who_ran_in_it(jobhook):
    roots = jobhook.as_user(ROOT)
    roots("create", jobhook.job)
    roots("run", "--job", jobhook.job, "--run-as=tester", "--", "true")
    assert jobhook.report()["state"] == "running"
    assert "only root can see" in jobhook("check", jobhook.job, status=1).stdout
    jobhook.refused(jobhook("end", jobhook.job, status=2), "use sudo")
    roots("end", jobhook.job)
    assert jobhook.report()["outcome"] == "completed"
    jobhook("check", jobhook.job)


def test_files_are_read_and_written_as_the_user(jobhook, share):
    (share / "roots").mkdir(mode=0o700)
    run = "run", "--sudo", "--records", share / "records"
    jobhook(*run, "--report=r.json", "--", "true", cwd=share)
    assert (share / "r.json").stat().st_uid == TESTER.uid
    assert jobhook.json("report", *run[2:]) == json.loads((share / "r.json").read_text())
    (share / "r.json").rename(share / "roots/r.json")
    for flag in "--report", "--baseline":
        told = jobhook(*run, flag, "roots/r.json", "--", "true", cwd=share, status=125)
        jobhook.refused(told, "Permission denied")


def test_a_sudo_that_wants_a_password_is_refused_before_the_command_starts(jobhook, share, cleanup):
    jobhook("run", "--sudo", "--job", jobhook.job, "--", "true")
    sudo.allow(cleanup, "ALL")
    jobhook.expect_error("sudo did not run")
    words = PROGRAM, "run", "--sudo", "--job", jobhook.job, "--", "touch", share / "ran"
    told = TESTER.run(*words, status=125, start_new_session=True, stdin=subprocess.DEVNULL, input=None)
    assert "NOPASSWD" in told.stderr and not (share / "ran").exists()
    jobhook("check", jobhook.job, "--run=latest", status=1)
