"""podman, set up by `jobhook install podman` or with the prestart and poststop hooks alone."""

import functools
import json
import shutil
from pathlib import Path
from resource import RLIMIT_NOFILE, RLIMIT_NPROC, getrlimit

from . import host
from .bare import hook
from .engine import FOREVER, Engine, Task
from .jobhook import PROGRAM

# Compiling a container's seccomp filter takes seconds under emulation.
SECCOMP = 'seccomp_profile = "unconfined"' if host.EMULATED else ""
# Left to itself, conda's podman takes the system's crun, which is too old for it.
RUNTIME = f'runtime = "{host.CONDA}/bin/crun"' if host.CONDA else ""
# podman's and buildah's own may be above the host's or slurmd's, which not every root may raise.
MOST = {"nofile": min(getrlimit(RLIMIT_NOFILE)[1], 65536), "nproc": getrlimit(RLIMIT_NPROC)[1]}
ULIMITS = [f"{name}={most}:{most}" for name, most in MOST.items()]
SETTINGS = f"""
[containers]
netns = "none"
default_ulimits = {json.dumps(ULIMITS)}
keyring = false
{SECCOMP}
[engine]
events_logger = "file"
{RUNTIME}
"""


def containers_conf(user):
    return (user.home / ".config" if user.uid else Path(host.CONDA or "/", "etc")) / "containers/containers.conf"


@functools.cache
def set_up(user):
    directory = containers_conf(user).parent
    user.make_directory(directory)
    with open(containers_conf(user), "w") as file:
        file.write(f'[network]\nnetwork_config_dir = "{user.home}/networks"{SETTINGS}')
        file.write(f'cgroup_manager = "{"systemd" if user.has_manager else "cgroupfs"}"\n')
    storage = 'runroot = "/run/containers/storage"\ngraphroot = "/var/lib/containers/storage"\n'
    (directory / "storage.conf").write_text('[storage]\ndriver = "vfs"\n' + ("" if user.uid else storage))
    user.run(PROGRAM, "install", "podman")


@functools.cache
def hooks_alone():
    directory = host.WORK / "hooks-alone"
    directory.mkdir(parents=True)
    for stage in ("prestart", "poststop"):
        definition = {"version": "1.0.0", "hook": hook(stage)[0], "when": {"always": True}, "stages": [stage]}
        (directory / f"{stage}.json").write_text(json.dumps(definition))
    return directory


class Podman(Engine):
    """Also takes the options `flags`, for `podman run`, and `image`, in place of the root file system."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        set_up(self.user)
        self.program = ["podman", "--runtime", shutil.which(self.way.runtime, path=host.PATH)]
        if self.way.entry == "hooks":
            self.program += ["--hooks-dir", hooks_alone()]

    def __call__(self, *arguments, **options):
        return self.user.run(*self.program, *arguments, **options)

    def command(
        self, script, keys=None, pid_host=False, memory=None, parent=None, flags=(), name=None, image=None
    ):
        words = [*self.program, "run", "--name", name or self.new_name(), *flags]
        words += [f"--annotation={key}={value}" for key, value in self.annotations(keys).items()]
        words += ["--pid=host"] * pid_host
        words += [f"--memory={memory}", f"--memory-swap={memory}"] if memory else []
        words += [f"--cgroup-parent={parent}"] if parent else []
        words += ["--volume", f"{self.share}:/share", "--workdir", "/share"]
        words += [image] if image else ["--rootfs", host.rootfs(self.user)]
        return [*words, "/bin/sh", "-c", script]

    def run(self, script, keys=None, status=0, flags=(), **options):
        name = self.new_name()
        command = self.command(script, keys, flags=["--rm", *flags], name=name, **options)
        result = self.user.run(*command, status=status)
        self.names.remove(name)
        return result

    def start(self, script=FOREVER, keys=None, flags=(), **options):
        name = self.new_name()
        pid_file = self.share / f"{name}.pid"
        flags = ["--detach", "--pidfile", pid_file, *flags]
        self.user.run(*self.command(script, keys, flags=flags, name=name, **options))
        return Task(self, name, int(host.read(pid_file)))

    def import_image(self, directory, name):
        host.ROOT.run("tar", "-C", directory, "--owner=0", "--group=0", "-cf", self.share / "image.tar", ".")
        self("import", self.share / "image.tar", name)

    def inspect(self, task, field):
        return self("inspect", "--format", "{{." + field + "}}", task.name).stdout.strip()

    def exec(self, name, script, **options):
        return self("exec", name, "sh", "-c", script, **options)

    def delete(self, *names):
        self("rm", "--force", "--ignore", "--time", "0", *names, status=None)

    def close(self):
        if self.names:
            self.delete(*self.names)
            self.names.clear()
