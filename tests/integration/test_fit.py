"""With job.fit, work waits for room and is not killed for want of it."""

import json
import os
import re
import signal

import pytest
from harness import MIB, PATIENCE, ROOT, TESTER, guides, host, tasks, wait_for, ways
from harness.jobhook import PROGRAM, validator
from harness.matrix import Way

FIT = {"job.fit": "true", "job.memory": "400M"}
SIX = "for n in 1 2 3 4 5 6; do swells 15$n 1500 & done; wait"
# The second does not fit, and the first never ends.
CROWD = "hog 350 600 first & until [ -e first ]; do sleep 0.1; done; grows 200 & wait"
users = pytest.mark.parametrize("user", [ROOT, TESTER], ids=["root", "plain"])


@pytest.fixture
def way():
    return Way("host", "runc", "run", ROOT)


@pytest.fixture
def fit(jobhook, share):
    def run(script, *flags, memory="400M", user=ROOT, **options):
        words = "run", "--job", jobhook.job, "--fit", f"--memory={memory}", *flags, "--", "bash", "-c", script
        return jobhook.as_user(user)(*words, **({"cwd": share, "timeout": 3 * PATIENCE} | options))

    return run


def held(jobhook):
    def look():
        listed = jobhook("ps", "--json", jobhook.job, status=None).stdout or '{"steps": []}'
        return [
            one["pid"] for step in json.loads(listed)["steps"] for one in step["processes"] if one["is_held"]
        ]

    return wait_for(look, "a process to be held")


def is_traced(pid):
    return not re.search(r"TracerPid:\s0|^$", host.read(f"/proc/{pid}/status") or "", re.DOTALL)


@pytest.mark.ci
@ways("")
def test_processes_wait_for_room_in_every_kind_of_task(engine, jobhook):
    for _ in "first", "with history":
        engine.run(SIX, FIT)
        report = jobhook.ended()
        assert (report["oom_kills"], report["fit"]["not_held"]) == ([], 0)
        assert report["fit"]["processes"] >= 3 and report["fit"]["seconds"] > 1
    for event in jobhook.events():
        validator("event").validate(event)


def test_the_advice_leads_to_fit_and_then_to_a_limit_with_no_waits(jobhook, fit):
    jobhook("run", "--job", jobhook.job, "--memory=400M", "--", "sh", "-c", SIX.replace("1500", "5000"))
    assert "add --fit" in jobhook.text()
    fit(SIX)
    told = re.search(
        r"Up to \d processes waited for room, for .* in all\. With (\S+) none would have", jobhook.text()
    )
    assert 'class="wait"' in jobhook("report", "--html", jobhook.job).stdout
    fit(SIX, memory=told[1])
    assert jobhook.report()["fit"]["processes"] == 0 and "Nothing had to wait" in jobhook.text()


@users
def test_a_saved_history_serves_in_another_folder(fit, jobhook, share, user):
    script = 'for n in 300 280 260 100; do swells $n 1500 "$PWD/$n.o" & '
    script += "swells 20 500 $(mktemp -u) & done; wait"
    saved = f"--history={share}/saved.json", f"--report={share}/saved.json"
    assert "first run" in fit(script, *saved, memory="2G", user=user).stderr
    fit("true", *saved, user=user)  # A run that builds nothing forgets nothing.
    user.make_directory(share / "other")
    jobhook.job += "-other"
    fit(script, "--check", *saved, memory="375M", user=user, cwd=share / "other")


@pytest.mark.ci
@users
def test_tasks_start_in_turn_and_their_time_starts_then(fit, jobhook, user):
    seconds = 40 if host.EMULATED else 2.5
    rule = f"jobhook run --step rule --task-memory 75M --task-time {seconds} -- hog 70 1"
    fit(f"seq 8 | xargs -P4 -I@ {rule}", "--check", memory="200M", user=user)
    report = jobhook.as_user(user).report()
    rules = [task for task in tasks(report) if task["limits"]["memory"]]
    assert (
        max(
            sum(one["started_at"] <= other["started_at"] < one["ended_at"] for one in rules)
            for other in rules
        )
        <= 2
    )
    assert (
        len(rules) == 8
        and report["fit"]["tasks"] >= 2
        and max(task["waited_seconds"] for task in rules) > 0.5
    )


@ways("-host")
def test_a_container_waits_for_its_step_s_room(engine, jobhook, spawn):
    jobhook("create", jobhook.job, "--fit", "--memory=200M")
    first = spawn(PROGRAM, "run", "--job", jobhook.job, "--task-memory=150M", "--", "hog", 9, 4)
    wait_for(lambda: jobhook("ps", jobhook.job, status=None).stdout.count("hog"), "the first task")
    engine.run("true", {"step": "late", "step.memory": "100M"})
    first.wait(PATIENCE)
    jobhook("end", jobhook.job)
    early, late = tasks(jobhook.ended())
    assert late["started_at"] >= early["ended_at"]


@pytest.mark.parametrize("ending", ["signal", "end"])
def test_ps_shows_a_waiting_task_and_its_wait_can_be_ended(jobhook, spawn, share, ending):
    jobhook("create", jobhook.job, "--fit", "--memory=200M")
    run = PROGRAM, "run", "--job", jobhook.job, "--task-memory=150M", "--"
    spawn(*run, "hog", 140, 600, share / "ready")
    wait_for((share / "ready").exists, "the first task")
    second = spawn(*run, "touch", share / "ran")
    wait_for(lambda: "for 150 MiB of room" in jobhook("ps", jobhook.job).stdout, "the second to wait")
    validator("ps").validate(jobhook.json("ps", jobhook.job))
    if ending == "signal":
        second.terminate()
        assert second.wait(PATIENCE) == -signal.SIGTERM
    jobhook.expect_error("was stopped while")
    jobhook("end", jobhook.job)
    assert second.wait(PATIENCE) != 0 and not (share / "ran").exists()


GROWS = "python3 -c 'import fcntl, os, sys, time; room = b\"x\" * ({} << 20); {}'"


@pytest.mark.parametrize(
    "script",
    [
        GROWS.format(140, 'print("x" * 9999999)') + " | " + GROWS.format(200, "sys.stdin.read()"),
        "mkfifo f; "
        + GROWS.format(140, 'open("f").read()')
        + " & "
        + GROWS.format(200, 'open("f", "w")')
        + "; wait",
        GROWS.format(140, '[time.sleep(0.1) for _ in iter(lambda: os.path.exists("b"), True)]')
        + " & "
        + GROWS.format(200, 'open("b", "w")')
        + "; wait",
    ],
    ids=["pipe", "fifo", "polling"],
)
def test_work_that_others_wait_for_is_let_go(fit, jobhook, script):
    fit(script.replace("python3", "/usr/bin/python3"), "--check")
    assert jobhook.report()["fit"]["processes"] > 0


@pytest.mark.sandbox
def test_a_pipeline_with_history_is_not_held_at_every_turn(fit, jobhook):
    script = "seq 400000 | sort -S20M | xz -1 | xz -d | sort -S20M -n | xz -1 | cksum"
    assert fit(script, memory="56M").stdout == fit(script, memory="56M").stdout
    assert all(len(event["stretches"]) <= 6 for event in jobhook.events("waits"))


@pytest.mark.sandbox
def test_a_task_that_has_its_room_is_not_held_again(fit, jobhook):
    fit("seq 2 | parallel --will-cite -N0 -j2 jobhook run --task-memory 70M -- hog 60 1", memory="200M")
    assert jobhook.report()["fit"]["processes"] == 0


@users
def test_a_shell_with_job_control_sees_no_stop(fit, jobhook, user):
    script = "set -m; for n in 1 2 3 4; do swells 150 1500 & all+=($!); done; "
    script += "for p in ${all[@]}; do wait $p || exit; done"
    assert "Stopped" not in fit(script, user=user).stderr
    assert jobhook.as_user(user).report()["fit"]["processes"] > 0


@pytest.mark.ci
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP])
def test_a_held_process_gets_its_signal(engine, jobhook, number):
    engine.start(CROWD, FIT)
    pid = held(jobhook)[0]
    assert re.search(rf"{pid}\s+held", jobhook("ps", jobhook.job).stdout)
    os.kill(pid, number)
    wait_for(
        lambda: host.stat_fields(pid)[0] == "T" if number == signal.SIGSTOP else not host.alive(pid),
        "the signal",
    )
    jobhook("end", jobhook.job)


@pytest.mark.ci
def test_nothing_stays_held_when_its_watcher_is_killed(engine, jobhook):
    engine.start(CROWD, FIT)
    pid = held(jobhook)[0]
    tracer = re.search(r"TracerPid:\s(\d+)", host.read(f"/proc/{pid}/status"))[1]
    watcher = int(re.search(r"Tgid:\s(\d+)", host.read(f"/proc/{tracer}/status"))[1])
    front = int(host.stat_fields(watcher)[1])
    os.kill(front, signal.SIGSTOP)  # It would start another watcher.
    host.kill_and_wait(watcher)
    wait_for(lambda: not is_traced(pid), "the process to run")
    os.kill(front, signal.SIGCONT)
    jobhook("end", jobhook.job)


def test_a_held_process_is_not_called_hung(fit, jobhook):
    fit(CROWD, f"--time={30 if host.EMULATED else 3}", status=143)
    assert any(one["wait"] == "room" for task in tasks(jobhook.report()) for one in task["stopped_processes"])
    assert "idle" not in jobhook.text() and "hung" not in jobhook.text()


@users
def test_one_that_is_too_large_alone_is_killed_and_named(fit, jobhook, user):
    fit("grows 300 & hog 30 1; wait", memory="100M", user=user)
    assert [kill["name"] for kill in jobhook.as_user(user).report()["oom_kills"]] == ["grows"]


def test_a_process_with_a_debugger_runs_and_the_report_says_so(fit, jobhook):
    fit("strace -f -o /dev/null sh -c 'swells 150 3000 & swells 200 1000; wait'")
    assert "1 process could not be made to wait" in jobhook.text()


def test_bad_input_is_refused_by_name(jobhook, fit, share):
    jobhook.refused(jobhook("run", "--fit", "--", "true", status=125), "give job.memory too")
    jobhook.refused(fit("true", "--task-memory=1G", status=125), "could never fit")
    jobhook.refused(fit("true", "--step-memory=1G", status=125), "could never fit")
    fit(f"hog {50 * MIB >> 20} 1", "--report=good.json")
    good = json.loads((share / "good.json").read_text())
    for text in "{", "[]", '{"job": "a"}', json.dumps(good | {"history": "1:x"}):
        (share / "bad.json").write_text(text)
        jobhook.refused(fit("touch ran", "--history=bad.json", status=125), "the history bad.json")
    assert not (share / "ran").exists()


@pytest.mark.sandbox
def test_the_guide_to_fitting_a_build(share):
    guides.follow("fit.md", TESTER, share)
