"""A job finishes, unharmed, under the release that started it."""

import os
import re
from pathlib import Path

import pytest
from harness import alive, each_user, host, only_task, ways
from harness.engine import until
from harness.jobhook import PROGRAM


@pytest.fixture
def other_release(way, share):
    """This program, but for the folder of its live state."""
    text, count = re.subn(rb"state-\d\0", b"state-0\0", Path(PROGRAM).read_bytes())
    assert count > 0
    (program := host.WORK / "jobhook").write_bytes(text)
    program.chmod(0o755)
    return program


@ways("host")
def test_it_is_listed_and_finishes_but_cannot_be_joined_or_changed(jobhook, other_release, share, spawn):
    script = f"touch ready; {until('leave')}; {PROGRAM} run -- true 2>nested; exit 7"
    command = spawn(other_release, "run", "--job", jobhook.job, "--memory=64M", "--", "sh", "-c", script)
    host.wait_for((share / "ready").exists)
    jobhook("gc")
    assert [run["state"] for run in jobhook.runs()] == ["running"]
    for status, *words in (
        (125, "run", "--job", jobhook.job, "--", "true"),
        (2, "create", jobhook.job),
        (2, "update", jobhook.job, "--memory=96M"),
        (2, "kill", jobhook.job),
    ):
        assert f"end it with `jobhook end {jobhook.job}`" in jobhook(*words, status=status).stderr
    jobhook("run", "--job=another", "--", "true")
    (share / "leave").touch()
    assert command.wait(host.PATIENCE) == 7
    assert "another release" in host.read(share / "nested")
    assert only_task(jobhook.ended())["exit_code"] == 7


@each_user
def test_end_has_that_release_end_it_even_once_its_program_has_gone(jobhook, other_release, way, spawn):
    adopted = spawn("sleep", "600")
    way.user.run(other_release, "create", jobhook.job, "--job-memory=64M")
    way.user.run(other_release, "adopt", jobhook.job, adopted.pid)
    os.unlink(other_release)
    jobhook("gc")
    assert alive(adopted.pid)
    jobhook("end", jobhook.job)
    assert adopted.wait(host.PATIENCE) != 0 and jobhook.report()["state"] == "ended"
