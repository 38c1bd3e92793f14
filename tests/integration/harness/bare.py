"""runc and crun, called directly on a bundle."""

import json
import os
from pathlib import Path

from . import host
from .engine import FOREVER, Engine, Task
from .jobhook import PROGRAM, WRAPPER

CAPABILITIES = ["CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_MKNOD", "CAP_DAC_OVERRIDE"]


def hook(command):
    return [{"path": PROGRAM, "args": ["jobhook", command], "timeout": host.PATIENCE}]


def bind(source, destination):
    return {"destination": destination, "type": "bind", "source": str(source), "options": ["rbind"]}


def make_spec(engine, script, keys, pid_host=False, memory=None):
    user, way = engine.user, engine.way
    spec = {
        "ociVersion": "1.0.2",
        "root": {"path": str(host.rootfs(user))},
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": ["sh", "-c", script],
            "env": ["PATH=/bin"],
            "cwd": "/share",
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), CAPABILITIES),
        },
        "mounts": [
            bind("/proc", "/proc")
            if pid_host
            else {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": ["newinstance"]},
            {
                "destination": "/dev/shm",
                "type": "tmpfs",
                "source": "shm",
                "options": ["mode=1777", "size=64m"],
            },
            bind(engine.share, "/share"),
        ],
        "annotations": engine.annotations(keys),
        "linux": {
            "namespaces": [{"type": kind} for kind in ["mount", "ipc", "uts"] + ["pid"] * (not pid_host)]
        },
    }
    linux = spec["linux"]
    if user.uid:
        linux["namespaces"].append({"type": "user"})
        linux["uidMappings"] = linux["gidMappings"] = [{"containerID": 0, "hostID": user.uid, "size": 1}]
    else:
        linux["resources"] = {"devices": [{"allow": False, "access": "rwm"}], "pids": {"limit": 8192}}
    if memory:
        linux.setdefault("resources", {})["memory"] = {"limit": memory, "swap": memory}
    if way.entry != "wrapper":
        spec["hooks"] = {"prestart": hook("prestart"), "poststop": hook("poststop")}
        if user.uid and way.runtime == "crun":
            spec["hooks"] |= {"createContainer": hook("create-container"), "poststart": hook("poststart")}
            # While it times a hook, crun 1.8 can swallow the signal of init's exit, and then waits for ever.
            del spec["hooks"]["poststart"][0]["timeout"]
    return spec


def write_bundle(user, name, spec):
    (host.WORK / "bundles").mkdir(exist_ok=True)
    bundle = user.make_directory(host.WORK / "bundles" / name)
    (bundle / "config.json").write_text(json.dumps(spec))
    os.chown(bundle / "config.json", user.uid, user.uid)
    return bundle


class Bare(Engine):
    """Also takes the option `edit`, a function that changes the spec before the filter sees it."""

    @property
    def runtime(self):
        program = WRAPPER if self.way.entry == "wrapper" else self.way.runtime
        return [program] + ["--systemd-cgroup"] * self.way.systemd

    @property
    def run_words(self):
        # Each container gets a keyring, and the kernel allows a plain user 200.
        return [*self.runtime, "run", *["--no-new-keyring"] * (self.user != host.ROOT)]

    def spec(self, name, script, keys, parent=None, edit=None, **options):
        spec = make_spec(self, script, keys, **options)
        if self.way.systemd:
            default = "user.slice" if self.user.uid else "machine.slice"
            spec["linux"]["cgroupsPath"] = f"{parent or default}:test:{name}"
        elif parent or (host.V2 and not self.user.uid):
            spec["linux"]["cgroupsPath"] = f"{parent or ''}/{name}"
        if edit:
            edit(spec)
        return spec

    def filter(self, spec):
        return self.user.run(PROGRAM, "precreate", input=json.dumps(spec), status=None)

    def prepare(self, script, keys=None, **options):
        """Returns the container's name and bundle; or the filter's result, if that refused."""
        name = self.new_name()
        spec = self.spec(name, script, keys, **options)
        if self.way.entry == "filter":
            result = self.filter(spec)
            if result.returncode:
                return name, result
            spec = json.loads(result.stdout)
        return name, write_bundle(self.user, name, spec)

    def run(self, script, keys=None, status=0, **options):
        name, bundle = self.prepare(script, keys, **options)
        if not isinstance(bundle, Path):
            assert status is None, bundle.stderr
            return bundle
        result = self.user.run(*self.run_words, "--bundle", bundle, name, status=status)
        self.names.remove(name)
        return result

    def start(self, script=FOREVER, keys=None, **options):
        name, bundle = self.prepare(script, keys, **options)
        assert isinstance(bundle, Path), bundle.stderr
        # The container inherits the streams, so they can't be pipes that are read to their end.
        with open(bundle / "output", "w") as output:
            os.fchown(output.fileno(), self.user.uid, self.user.uid)
            command = [*self.run_words, "--detach", "--pid-file", bundle / "pid", "--bundle", bundle, name]
            status = self.user.spawn(*command, stdout=output, stderr=output).wait(host.PATIENCE)
        assert status == 0, host.read(bundle / "output")
        return Task(self, name, int(host.read(bundle / "pid")))

    def state(self, task, status="stopped"):
        """What a runtime gives its hooks."""
        bundle = host.WORK / "bundles" / task.name
        annotations = json.loads(host.read(bundle / "config.json"))["annotations"]
        state = {"ociVersion": "1.0.2", "id": task.name, "status": status, "bundle": str(bundle)}
        return json.dumps(state | {"annotations": annotations})

    def exec(self, name, script, **options):
        return self.user.run(*self.runtime, "exec", "--cwd", "/share", name, "sh", "-c", script, **options)

    def delete(self, name):
        # crun deletes a container with no cgroup or pid namespace of its own, and leaves it running.
        if self.way.runtime == "crun" and self.user != host.ROOT and not self.way.systemd:
            self.user.run(*self.runtime, "kill", name, "KILL", status=None)
        self.user.run(*self.runtime, "delete", "--force", name, status=None)
