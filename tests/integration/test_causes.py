"""A report names the process to look at, and the true cause."""

import json
import os
import sys
from datetime import datetime, timedelta

import pytest
from harness import MIB, host, only_task, tasks, wait_for, ways
from harness.engine import until
from harness.jobhook import PROGRAM, validator

# Seconds, of which a task surely takes less than a third to start.
TIME_LIMIT = 15 if host.EMULATED else 5


def hold(mebibytes, name):
    """A line of script that starts a process, and goes on once that has its memory."""
    return f"hog {mebibytes} 600 {name} & {until(name)}; "


def seen(jobhook, *argv):
    def has_it(report):
        return list(argv) in [
            process["argv"] for task in tasks(report) for process in task["processes"] or []
        ]

    return jobhook.report_when(has_it, f"{argv} to be seen")


@pytest.mark.ci
@ways("")
def test_the_largest_and_the_busiest_are_recorded_among_many(engine, jobhook):
    jobhook.configure(record_commands=True)
    busy = "while [ ! -e stop ]; do :; done"
    script = f"leftovers sleeper 40; sh -c '{busy}' & {hold(30, 'large')} {until('stop')}"
    task = engine.start(script)

    def has_both(report):
        processes = only_task(report)["processes"] or []
        is_busy = any(each["argv"] == ["sh", "-c", busy] and each["cpu_seconds"] > 0.2 for each in processes)
        return is_busy and processes[0]["peak"] >= 30 * MIB

    jobhook.report_when(has_both, "both to be seen")
    engine.signal("stop")
    task.wait()
    report = jobhook.ended()
    processes = only_task(report)["processes"]
    assert has_both(report) and len(processes) <= 24
    largest = processes[0]
    assert largest["argv"] == ["hog", "30", "600", "large"] and largest["peak"] < 34 * MIB
    assert largest["started_at"] < largest["last_seen_at"] <= report["ended_at"]
    assert "hog 30 600 large" in jobhook.text("--processes")
    assert 'class="process"' in jobhook("report", "--html").stdout
    for event in jobhook.events():
        validator("event").validate(event)


@ways("")
def test_a_process_that_waits_is_seen_for_as_long_as_it_lives(engine, jobhook):
    engine.run("sleep 0.5; sleep 7; :")
    lives = {
        process["argv"][-1]: datetime.fromisoformat(process["last_seen_at"])
        - datetime.fromisoformat(process["started_at"])
        for process in only_task(jobhook.ended())["processes"]
        if process["name"] == "sleep" and process["argv"]
    }
    assert lives["7"] > timedelta(seconds=3) > lives.get("0.5", timedelta())


@ways("")
def test_ps_shows_a_tree_with_arguments(engine, jobhook):
    task = engine.start(f"{hold(8, 'child')} wait")
    engine.wait_for_file("child")
    validator("ps").validate(jobhook.json("ps", jobhook.job))
    assert (task.pid, ["hog", "8", "600", "child"]) in [(p["parent"], p["argv"]) for p in jobhook.processes()]
    assert "\\_ hog 8 600 child\n" in jobhook("ps", jobhook.job).stdout


@pytest.mark.ci
@ways("")
def test_a_kill_has_its_victims_command_and_size_and_the_others(engine, jobhook):
    engine.start(f"{hold(20, 'db')} wait", {"job.memory": "96M", "step": "db"})
    engine.wait_for_file("db")
    engine.start("grows 200; exec sleep 600")
    (kill,) = jobhook.report_when(lambda report: report["oom_kills"], "the kill")["oom_kills"]
    assert kill["argv"] == ["grows", "200"] and 48 * MIB < kill["memory"] < 112 * MIB
    assert kill["others"][0]["argv"] == ["hog", "20", "600", "db"]
    assert "lost `grows 200` (" in jobhook.text() and "`hog 20 600 db` held 20 MiB" in jobhook.text()


@ways("")
def test_many_at_once_are_told_from_one_that_is_huge(engine, jobhook):
    engine.start(
        f"{hold(24, 'a')}{hold(24, 'b')}{hold(24, 'c')}{until('go')}; hog 24 600; wait", {"job.memory": "88M"}
    )
    engine.wait_for_file("c")
    seen(jobhook, "hog", "24", "600", "c")
    engine.signal("go")
    jobhook.report_when(lambda report: report["oom_kills"], "the kill")
    assert "more hog held" in jobhook.text()
    fit = "--fit" if "host" in engine.way else "io.jobhook.job.fit=true"
    advice = f"Each would fit alone: add {fit} to have them wait for room, run fewer at once, "
    advice += f"or try {engine.spelled('job.memory')}=144M."
    assert f"Next time: - {advice}" in jobhook.text()


@pytest.mark.ci
@ways("")
def test_a_hang_names_the_child_that_waits_and_gets_no_more_time(engine, jobhook, share):
    os.mkfifo(share / "fifo")
    (share / "fifo").chmod(0o666)
    engine.start("sh -c 'cat fifo; :'; :", {"job.time": TIME_LIMIT}).wait()
    shell, child, cat = only_task(jobhook.ended())["stopped_processes"]
    assert (child["parent"], cat["parent"]) == (shell["pid"], child["pid"])
    assert (cat["argv"], cat["state"], cat["waiting_on"]) == (["cat", "fifo"], "S", "the other end of a FIFO")
    text = jobhook.text()
    assert "had been idle for" in text and "find out what `cat fifo` waits for" in text
    assert engine.spelled("job.time") not in text
    assert "\\_ cat fifo" in jobhook.text("--processes")


@ways("")
def test_a_task_that_was_at_work_is_advised_more_time(engine, jobhook):
    engine.start("while :; do :; done", {"job.time": TIME_LIMIT}).wait()
    jobhook.ended()
    assert "was still at work" in jobhook.text()
    assert f"try {engine.spelled('job.time')}={2 * TIME_LIMIT}s" in jobhook.text()


@ways("")
def test_a_cancelled_task_shows_what_it_was_doing(engine, jobhook):
    task = engine.start()
    wait_for(
        lambda: host.read(f"/proc/{task.pid}/comm") == "sleep\n" and host.stat_fields(task.pid)[0] == "S"
    )
    jobhook("end", jobhook.job)
    (process,) = only_task(jobhook.ended())["stopped_processes"]
    assert (process["argv"], process["waiting_on"]) == (["sleep", "600"], "a timer")


@ways("podman crun filter")
def test_files_in_a_tmpfs_are_blamed_and_not_the_process_that_wrote_them(engine, jobhook):
    script = "for i in 1 2 3 4 5 6 7 8; do dd if=/dev/zero of=/scratch/$i bs=1M count=25; sleep 1; done"
    engine.run(script, {"job.memory": "64M"}, flags=["--tmpfs=/scratch:size=300m"], status=None)
    assert jobhook.ended()["oom_kills"][0]["shared_memory"] > 32 * MIB
    assert "Files in a tmpfs, or other shared memory, held" in jobhook.text()
    assert "Next time: - Files in a tmpfs count as memory" in jobhook.text()


@pytest.mark.ci
@ways("placed")
def test_refused_forks_are_put_on_the_limit_that_refused_them(engine, jobhook):
    script = f"(for i in $(seq 40); do sleep 600 & done) 2>/dev/null; : >done; read <{'go'}; exit 1"
    os.mkfifo(engine.share / "go")
    (engine.share / "go").chmod(0o666)
    task = engine.start(script, {"job.pids": 30})
    jobhook.report_when(lambda report: report["refused_forks"], "a fork to be refused")
    (engine.share / "go").write_text("\n")
    task.wait()
    jobhook.ended()
    assert "limit of 30 processes and threads, which refused 1 fork" in jobhook.text()
    advice = f"Start fewer processes and threads at once, or try {engine.spelled('job.pids')}=60."
    assert f"Next time: - {advice}" in jobhook.text() and "memory=" not in jobhook.text()


@ways("placed")
def test_a_timeout_under_a_cpu_limit_is_put_on_that_limit(engine, jobhook):
    engine.start("while :; do :; done", {"job.cpus": "0.1", "job.time": 2 * TIME_LIMIT}).wait()
    assert jobhook.ended()["cpu_efficiency"] > 0.5
    advice = f"The job is slowed by its CPU limit: try {engine.spelled('job.cpus')}=0.2."
    assert f"Next time: - {advice}" in jobhook.text()
    for form in (), ("--markdown",), ("--html",), ("--junit",), ("--github",):
        assert "Its CPU efficiency was" in jobhook.text(*form)


@ways("host root")
@pytest.mark.parametrize("records_commands", [True, False])
def test_the_file_that_a_process_waits_on_counts_as_an_argument(engine, jobhook, records_commands):
    jobhook.configure(record_commands=records_commands)
    engine.start("mkfifo hunter2; exec cat <>hunter2")

    def waits():
        return [each for each in jobhook.processes() if "a pipe" in (each["waiting_on"] or "")]

    (cat,) = wait_for(waits, "cat to wait")
    assert ("hunter2" in cat["waiting_on"]) == records_commands


@ways("host")
@pytest.mark.parametrize("records_commands", [True, False])
def test_no_secret_is_written_anywhere(jobhook, way, spawn, share, records_commands):
    jobhook.configure(record_commands=records_commands)
    script = "sh -c 'sleep 600; :' sh --password=hunter2 https://me:hunter2@host & grows 200; : >killed; wait"
    (share / "script").write_text(script)
    front = spawn(
        PROGRAM, "run", "--job", jobhook.job, "--memory=32M", "--", "sh", "script", env={"X": "hunter2"}
    )
    wait_for((share / "killed").exists, "the kill")
    jobhook.report_when(lambda report: report["oom_kills"] and only_task(report)["processes"], "a sample")
    written = jobhook("ps", "--json").stdout
    written += "".join(host.read(path) for path in way.user.state.rglob("*") if path.is_file())
    jobhook("end", jobhook.job)
    front.wait(host.PATIENCE)
    written += "".join(map(host.read, jobhook.record_files())) + jobhook("log").stdout
    assert "hunter2" not in written
    assert ("--password=***" in written, '"200"' in written) == (records_commands, records_commands)


@ways("host")
def test_any_command_line_stays_bounded_text_in_every_form(jobhook, share):
    odd = "\\033[2J</failure><script>]]>%0A\\n::error::\\udcff\\ufffe`|"
    (share / "start.py").write_text(
        f"""
import os
for title in "{odd}", "":
    if not os.fork():
        os.execvp("bash", ["bash", "-c", 'exec -a "$0" hog 4 600', title])
os.execvp("sh", ["sh", "-c", "sleep 600; :", *["x" * 100000] * 19, "{odd}"])
"""
    )
    command = "run", "--job", jobhook.job, f"--time={TIME_LIMIT}", "--", sys.executable, "start.py"
    jobhook(*command, cwd=share, status=None)
    stopped = only_task(jobhook.ended())["stopped_processes"]
    assert sorted(process["name"] for process in stopped) == ["hog", "hog", "sh", "sleep"]
    assert max(len(json.dumps(process["argv"])) for process in stopped) < 3000
    for form in (), ("--processes",), ("--markdown", "--processes"), ("--html",), ("--junit",), ("--github",):
        text = jobhook("report", *form).stdout
        assert len(text.encode()) < 40000 and "\033" not in text, form
        if form and form[0] in ("--markdown", "--html", "--junit"):
            assert "<script>" not in text, form
