"""By default, nothing that jobhook writes or prints has a secret from a command line."""

import shlex
import sys
from pathlib import Path

import pytest
from harness import host, matrix, only_task, wait_for, ways
from harness.engine import until
from harness.jobhook import PROGRAM

LINES = (Path(__file__).parent / "command-lines").read_text().splitlines()
SECRET = "q7madeup"
FORMS = ["--json"], ["--processes"], ["--markdown", "--processes"], ["--html"], ["--junit"], ["--github"], []


def all_that_is_kept(jobhook):
    files = [
        path
        for top in (jobhook.user.state, jobhook.user.records)
        for path in top.rglob("*")
        if path.is_file()
    ]
    return "".join(map(host.read, files)) + "".join(jobhook("report", *form).stdout for form in FORMS)


@pytest.mark.ci
@ways("host")
def test_no_ordinary_command_line_gives_its_secret_away(jobhook, spawn, share):
    # Each is also a title.
    commands = [shlex.split(line) for line in LINES] + [[line] for line in LINES]
    (share / "start.py").write_text(
        f"import os\nfor words in {commands}: os.fork() or os.execvp('pauses', words)\nos.wait()"
    )
    front = spawn(PROGRAM, "run", "--job", jobhook.job, "--", sys.executable, "start.py", f"-p{SECRET}")
    wait_for(lambda: len(host.pids_named("pauses")) == len(commands), "all to start")
    kept = jobhook("ps", "--json").stdout + jobhook("ps").stdout + all_that_is_kept(jobhook)
    jobhook("end", jobhook.job)
    front.wait(host.PATIENCE)
    assert SECRET not in kept + all_that_is_kept(jobhook)
    stopped = [process["argv"] for process in only_task(jobhook.report())["stopped_processes"]]
    assert len(stopped) == len(commands) + 1
    assert ["mysql", "-u…", "-p…", "…"] in stopped and ["redis-server --requirepass …"] in stopped


@ways("host")
@pytest.mark.parametrize("title", [f"app {SECRET}", f"db:{SECRET}@h"])
def test_a_title_that_is_also_the_name_gives_no_secret_away(jobhook, share, title):
    # perl puts a title in both places, as Node does.
    program = f"$0 = '{title}'; fork or sleep 600; sleep 1; $_ .= 'x' x 2**20 while 1"
    (share / "titled.pl").write_text(program)
    jobhook("run", "--job", jobhook.job, "--memory=32M", "--", "perl", "titled.pl", cwd=share, status=137)
    report = jobhook.report()
    assert report["oom_kills"] and only_task(report)["leftovers"]
    assert SECRET not in all_that_is_kept(jobhook)


@ways("")
def test_a_script_keeps_its_programs_and_files_and_loses_its_secret(engine, jobhook, share, way):
    (share / "input.dat").touch()
    engine.start(f"pauses input.dat missing.dat -a Z{SECRET} --jobs 4 & {until('/none')}")
    argv = ["pauses", "input.dat", "…", "-a", "…", "--jobs", "4"]
    wait_for(lambda: argv in [process["argv"] for process in jobhook.processes()], "the command line")
    # A plain user's bare crun hides the container's files until it has started.
    files = "… …" if matrix.matching("bare crun rootless").count(way) else "pauses input.dat …"
    assert f"{files} -a … --jobs 4 & while [ ! -e … ]" in only_task(jobhook.report())["argv"][-1]
    assert SECRET not in all_that_is_kept(jobhook)


@ways("host rootless")
def test_a_user_can_choose_whole_lines_unless_the_site_has_chosen(engine, jobhook, way):
    (way.user.make_directory(way.user.home / ".config/jobhook") / "config.json").write_text(
        '{"record_commands": true}'
    )

    def recorded():
        jobhook("run", "--job", jobhook.job, "--", "true", "word", "-fsSu", f"ci:{SECRET}")
        return only_task(jobhook.report())["argv"]

    assert recorded() == ["true", "word", "-fsSu", "***"]
    jobhook.configure(record_commands=" Safe ")
    assert recorded() == ["true", "…", "-fsSu", "…"]
    jobhook.configure(record_commands=False)
    assert recorded() is None
