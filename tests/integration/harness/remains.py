"""Finds whatever jobhook has left on the host."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from . import host
from .jobhook import PROGRAM

# What an earlier test was already failed for.
blamed = set()


def cgroups():
    for directory, children, _ in os.walk(host.CGROUPS):
        yield from (f"cgroup {directory}/{child}" for child in children if "jobhook" in directory + child)


def units():
    for directory in ("/run/systemd", "/run/user/1000/systemd"):
        with contextlib.suppress(FileNotFoundError):
            yield from (f"unit {name}" for name in os.listdir(f"{directory}/transient") if "jobhook" in name)


def mounts():
    # Rootless podman's hooks mount in the namespace of its pause process.
    pauses = [host.read(f"/run/user/{user.uid}/libpod/tmp/pause.pid") for user in host.USERS]
    for pid in ("self", *filter(None, pauses)):
        lines = host.read(f"/proc/{pid}/mountinfo").splitlines()
        yield from (f"mount {line.split()[4]}" for line in lines if "jobhook" in line)


def processes():
    names = "jobhook jobhook-watch jobhook-trace jobhook-write jobhook-socket jobhook-join jobhook-runtime signal-witness".split()
    return (f"process {pid}" for pid in host.pids_named(*names))


def live_state():
    for top in (*(user.state for user in host.USERS), *Path("/dev/shm").glob("jobhook*")):
        for directory, children, files in os.walk(top):
            if str(top) in (directory, os.path.dirname(directory)):
                children[:] = set(children) - {"locks", "restarts"}
            yield from (f"state {directory}/{name}" for name in files)


def sockets():
    for directory in ("/run", "/dev/shm", *(user.state.parent for user in host.USERS)):
        yield from (f"socket {path}" for path in Path(directory).glob("jobhook-socket*"))


def find():
    return sorted({*sockets(), *processes(), *cgroups(), *units(), *mounts(), *live_state()} - blamed)


def wait_until_none(when=""):
    with contextlib.suppress(AssertionError):
        host.wait_for(lambda: not host.watchers())
        host.wait_for(lambda: not find(), timeout=host.PATIENCE / 3)
        return
    assert find() == [], when


def log_lines():
    return [line for user in host.USERS for line in host.read(user.records / "jobhook.log").splitlines()]


def forget_records():
    for user in host.USERS:
        shutil.rmtree(user.records, ignore_errors=True)
        shutil.rmtree(user.home / ".config/jobhook", ignore_errors=True)


def assert_none(jobhook):
    """No command is run first: a job must clean up without being asked to."""
    try:
        wait_until_none()
    except AssertionError:
        for user in host.USERS:
            for command in (["end", jobhook.job], ["gc"]):
                user.run(PROGRAM, *command, status=None)
        blamed.update(find())
        raise
    errors = [line for line in log_lines() if line.split()[1:2] == ["error"]]
    unexpected = [
        line for line in errors if not any(re.search(known, line) for known in jobhook.expected_errors)
    ]
    assert unexpected == []
