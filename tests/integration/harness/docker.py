"""A dockerd of the tests' own, set up by `jobhook install docker`."""

import atexit
import functools
import json
import subprocess
from pathlib import Path

from . import containerd, host
from .engine import FOREVER, Engine, Task
from .jobhook import PROGRAM, SETTINGS, WRAPPER

IMAGE = "rootfs"
# dockerd raises kernel.keys limits, which belong to the whole machine. The read-only mounts must not
# spread: a plain user can't mount a new /proc while parts of the old one are covered.
GUARD = """mount --make-slave /proc &&
for part in kernel vm fs; do mount --bind -o ro /proc/sys/$part /proc/sys/$part || exit; done && exec "$@"
"""


def programs(release):
    """Where the sandbox has a release, from tests/fetch-docker. The guest has Docker installed."""
    if host.SYSTEMD:
        return host.PATH
    directory = host.STAGE / "docker" / release / "bin"
    assert directory.exists(), "run tests/fetch-docker BUILD/docker first"
    return f"{directory}:{host.PATH}"


@functools.cache
def image_archive():
    archive = host.WORK / "docker-image.tar"
    host.ROOT.run("tar", "-C", host.rootfs(host.ROOT), "-cf", archive, ".")
    return archive


class Daemon:
    """A dockerd that reads `file`. Calling it runs the client, which `env` points at it."""

    def __init__(self, name, file, release="trixie", has_bridge=False, holds_builds=True):
        self.name = name
        self.has_bridge = has_bridge
        self.file = file
        self.holds_builds = holds_builds
        self.run_dir = Path(f"/run/dockerd-{name}")
        self.log = host.WORK / f"dockerd-{name}.log"
        self.env = {"PATH": programs(release), "DOCKER_HOST": f"unix://{self.run_dir}/docker.sock"}
        self.process = None

    def __call__(self, *arguments, **options):
        return host.ROOT.run("docker", *arguments, env=self.env, **options)

    def start(self):
        host.WORK.mkdir(exist_ok=True)
        self.run_dir.mkdir(exist_ok=True)
        containerd.start_daemon()
        words = ["dockerd", "--config-file", self.file, "--host", self.env["DOCKER_HOST"], "--group=root"]
        words += ["--data-root", host.WORK / f"dockerd-{self.name}", "--storage-driver=vfs"]
        words += ["--exec-root", self.run_dir, "--pidfile", self.run_dir / "pid"]
        words += ["--containerd", containerd.SOCKET, "--containerd-namespace", f"moby-{self.name}"]
        words += ["--iptables=false", "--ip6tables=false", "--ip-masq=false"]
        words += ["--ip-forward=false" if self.has_bridge else "--bridge=none"]
        guard = ["unshare", "--mount", "--propagation=unchanged", "sh", "-c", GUARD, "-"]
        with open(self.log, "w") as log:
            env = self.env | ({"DOCKER_BUILDKIT_RUNC_COMMAND": str(WRAPPER)} if self.holds_builds else {})
            self.process = host.ROOT.spawn(*guard, *words, env=env, stdout=log, stderr=subprocess.STDOUT)
        host.wait_for(lambda: self.has_logged("API listen on"), "dockerd to listen", 2 * host.PATIENCE)

    def has_logged(self, text):
        assert self.process.poll() is None, f"dockerd has exited:\n{host.read(self.log)}"
        return host.read(self.log).count(text)

    def reload(self):
        before = self.has_logged("Reloaded configuration")
        self.process.send_signal(1)
        host.wait_for(lambda: self.has_logged("Reloaded configuration") > before, "dockerd to reload")

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(host.PATIENCE)

    def restart(self):
        self.stop()
        self.start()

    def import_rootfs(self):
        self("import", "--change", "ENV PATH=/bin", image_archive(), IMAGE)


@functools.cache
def shared_daemon():
    host.WORK.mkdir(exist_ok=True)
    daemon = Daemon("shared", host.WORK / "daemon.json")
    # `install` wraps only the runtime that the settings name now. Later tests can still name another.
    plain = {"path": json.loads(SETTINGS.read_text())["runtime"]}
    daemon.file.write_text(json.dumps({"default-runtime": "plain", "runtimes": {"plain": plain}}))
    host.ROOT.run(PROGRAM, "install", "docker", "--file", daemon.file)
    atexit.register(daemon.stop)
    daemon.start()
    daemon.import_rootfs()
    return daemon


class Docker(Engine):
    """Also takes the option `flags`, for `docker run`."""

    def __init__(self, *arguments, daemon=None):
        super().__init__(*arguments)
        self.daemon = daemon or shared_daemon()

    def __call__(self, *arguments, **options):
        return self.daemon(*arguments, **options)

    def arguments(self, name, script, keys, pid_host=False, memory=None, parent=None, flags=()):
        words = ["--name", name, "--network=none", *flags]
        # Compiling a container's seccomp filter takes seconds under emulation.
        words += ["--security-opt=seccomp=unconfined"] * host.SYSTEMD
        words += [f"--annotation={key}={value}" for key, value in self.annotations(keys).items()]
        words += ["--pid=host"] * pid_host
        words += [f"--memory={memory}", f"--memory-swap={memory}"] if memory else []
        words += [f"--cgroup-parent={parent}"] if parent else []
        words += ["--volume", f"{self.share}:/share", "--workdir", "/share"]
        return [*words, IMAGE, "/bin/sh", "-c", script]

    def run(self, script, keys=None, status=0, **options):
        name = self.new_name()
        result = self("run", "--rm", *self.arguments(name, script, keys, **options), status=status)
        self.names.remove(name)
        return result

    def start(self, script=FOREVER, keys=None, **options):
        """The task's pid is 0 if it has exited already."""
        name = self.new_name()
        self("run", "--detach", *self.arguments(name, script, keys, **options))
        return Task(self, name, self.pid_of(name))

    def pid_of(self, name):
        return int(self("inspect", "--format", "{{.State.Pid}}", name).stdout)

    def inspect(self, task, field):
        return self("inspect", "--format", "{{." + field + "}}", task.name).stdout.strip()

    def exec(self, name, script, **options):
        return self("exec", name, "sh", "-c", script, **options)

    def delete(self, *names):
        self("rm", "--force", *names, status=None)

    def close(self):
        if self.names:
            self.delete(*self.names)
            self.names.clear()
