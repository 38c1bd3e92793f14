"""What every way to start a task has in common.

A task is a shell script, run in the shared directory. Its `keys` are jobhook's annotations without their prefix;
"job" is the test's own unless given, and None leaves a key out.
"""

import itertools

from . import host
from .jobhook import PROGRAM

FOREVER = "exec sleep 600"
serial = itertools.count()


def until(name):
    """A line of script that waits for the test to make a file."""
    return f"while [ ! -e {name} ]; do sleep {0.3 if host.EMULATED else 0.1}; done"


class Task:
    """A task that runs in the background."""

    def __init__(self, engine, name, pid):
        self.engine = engine
        self.name = name
        self.pid = pid

    def wait(self):
        host.wait_for(lambda: not host.alive(self.pid), f"{self.name} to exit")

    def exec(self, script, **options):
        return self.engine.exec(self.name, script, **options)

    def remove(self):
        self.engine.remove(self.name)


class Engine:
    def __init__(self, way, user, job, share):
        self.way = way
        self.user = user
        self.job = job
        self.share = share
        self.names = []

    def new_name(self):
        self.names.append(name := f"c{next(serial)}")
        return name

    def keys(self, keys):
        return {
            key: str(value) for key, value in ({"job": self.job} | (keys or {})).items() if value is not None
        }

    def annotations(self, keys):
        return {f"io.jobhook.{key}": value for key, value in self.keys(keys).items()}

    def spelled(self, key):
        """How this engine's user gives the key."""
        return f"io.jobhook.{key}"

    def run(self, script, keys=None, status=0, **options):
        """Runs a task to its end. Options: pid_host, memory (the engine's own limit) and parent (a cgroup)."""
        raise NotImplementedError

    def start(self, script=FOREVER, keys=None, **options):
        """Returns a Task once it has started. Nothing deletes its container before `remove`."""
        raise NotImplementedError

    def start_holding(self, mebibytes, keys=None, **options):
        """Returns a Task once it holds that much memory."""
        ready = f"holding-{next(serial)}"
        task = self.start(f"exec hog {mebibytes} 600 {ready}", keys, **options)
        self.wait_for_file(ready)
        return task

    def wait_for_file(self, name):
        host.wait_for((self.share / name).exists, f"the task to make {name}")

    def signal(self, name):
        (self.share / name).touch()

    def remove(self, name):
        if name in self.names:
            self.names.remove(name)
            self.delete(name)

    def delete(self, name):
        raise NotImplementedError

    def close(self):
        for name in self.names[::-1]:
            self.remove(name)


class HostCommand(Engine):
    """`jobhook run`, whose tasks always share the host's pid namespace."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.launchers = {}

    def spelled(self, key):
        return "--" + key.replace(".", "-")

    def command(self, script, keys):
        flags = []
        for key, value in self.keys(keys).items():
            segment = key.startswith("segment.")
            flags.append(f"--segment={key[8:]}={value}" if segment else f"{self.spelled(key)}={value}")
        return [PROGRAM, "run", *flags, "--", "sh", "-c", script]

    def run(self, script, keys=None, status=0, pid_host=True):
        return self.user.run(*self.command(script, keys), status=status, cwd=self.share)

    def start(self, script=FOREVER, keys=None, pid_host=True):
        name = self.new_name()
        launcher = self.user.spawn(*self.command(f"echo $$ >{name}.pid; {script}", keys), cwd=self.share)
        host.wait_for(lambda: host.read(self.share / f"{name}.pid") or launcher.poll() is not None)
        pid = host.read(self.share / f"{name}.pid")
        assert pid, f"jobhook run exited {launcher.returncode}"
        self.launchers[name] = launcher, int(pid)
        return Task(self, name, int(pid))

    def delete(self, name):
        if name not in self.launchers:
            return
        launcher, pid = self.launchers[name]
        if launcher.poll() is None and host.alive(pid):
            host.kill_and_wait(pid)
        launcher.wait(host.PATIENCE)
