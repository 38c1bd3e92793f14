"""A containerd of the tests' own, driven by ctr."""

import atexit
import functools
import shutil
import subprocess

from . import host
from .bare import make_spec, write_bundle
from .engine import FOREVER, Engine, Task
from .jobhook import WRAPPER

SOCKET = "/run/containerd/test.sock"
SETTINGS = f"""
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = "{SOCKET}"
"""
CTR = ["ctr", "--address", SOCKET]


@functools.cache
def start_daemon():
    (host.WORK / "containerd.toml").write_text(SETTINGS)
    daemon = host.ROOT.spawn(
        "containerd", "--config", host.WORK / "containerd.toml", stderr=subprocess.DEVNULL
    )
    atexit.register(daemon.kill)
    host.wait_for(lambda: host.ROOT.run(*CTR, "version", status=None).returncode == 0, "containerd to answer")


class Ctr(Engine):
    """With the wrapper, containerd writes the spec. With the hooks alone, it is given one that holds them."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        start_daemon()

    def __call__(self, *arguments, **options):
        return self.user.run(*CTR, *arguments, **options)

    def arguments(self, name, script, keys, pid_host=False, memory=None, parent=None):
        cgroup = f"{parent or '/default'}/{name}"
        if self.way.entry == "hooks":
            spec = make_spec(self, script, keys, pid_host, memory)
            spec["linux"]["cgroupsPath"] = cgroup
            config = write_bundle(self.user, name, spec) / "config.json"
            return ["--runc-binary", shutil.which(self.way.runtime), "--config", config, name]
        words = ["--runc-binary", WRAPPER, "--cwd", "/share", "--env", "PATH=/bin"]
        words += ["--mount", f"type=bind,src={self.share},dst=/share,options=rbind"]
        words += [f"--annotation={key}={value}" for key, value in self.annotations(keys).items()]
        words += ["--with-ns=pid:/proc/1/ns/pid"] * pid_host
        words += [f"--memory-limit={memory}"] if memory else []
        words += [f"--cgroup={cgroup}"] if parent else []
        return [*words, "--rootfs", host.rootfs(self.user), name, "/bin/sh", "-c", script]

    def run(self, script, keys=None, status=0, **options):
        name = self.new_name()
        result = self("run", "--rm", *self.arguments(name, script, keys, **options), status=status)
        self.names.remove(name)
        return result

    def start(self, script=FOREVER, keys=None, **options):
        name = self.new_name()
        pid_file = self.share / f"{name}.pid"
        self(
            "run",
            "--detach",
            "--null-io",
            "--pid-file",
            pid_file,
            *self.arguments(name, script, keys, **options),
        )
        return Task(self, name, int(host.read(pid_file)))

    def exec(self, name, script, **options):
        return self(
            "task", "exec", "--exec-id", "extra", "--cwd", "/share", name, "sh", "-c", script, **options
        )

    def delete(self, name):
        self("task", "rm", "--force", name, status=None)
        self("container", "rm", name, status=None)
