"""What the job's engine socket costs."""

import os
import subprocess
import time
from pathlib import Path

from harness import api, docker, host
from harness.jobhook import PROGRAM, SETTINGS
from measure import Case, added, in_turn, judge, judge_added, judge_ratio, timed


def server_memory() -> float:
    """The most that any of the socket's processes has had resident, in MiB."""
    statuses = (host.read(f"/proc/{pid}/status") for pid in host.pids_named("jobhook-socket"))
    return max(
        (int(text.split("VmHWM:")[1].split()[0]) / 1024 for text in statuses if "VmHWM" in text), default=0
    )


def engine_socket() -> None:
    """Docker's client through the job's socket, against the same with annotations and no socket."""
    settings = SETTINGS.read_text()
    SETTINGS.write_text('{"runtime": "runc"}')  # Docker's specification is too new for an older crun.
    daemon = docker.shared_daemon()
    os.environ.update(daemon.env)
    script = "echo unix:///proc/$$/root${DOCKER_HOST#unix://}; exec sleep 1800"
    front = host.ROOT.spawn(
        PROGRAM, "run", "--job=bench", "--", "sh", "-c", script, env=daemon.env, stdout=subprocess.PIPE
    )
    ways = {"directly": daemon.env["DOCKER_HOST"], "through the socket": front.stdout.readline().strip()}

    def compare(what: str, goal: float, *arguments: object) -> None:
        direct, ours = (timed("docker", "--host", address, *arguments) for address in ways.values())
        judge_ratio(what, ours, direct, goal)

    container = ["--network=none", "--annotation=io.jobhook.job=bench", docker.IMAGE]
    compare("run", 1.05, "run", "--rm", *container, "true")

    (context := host.WORK / "context").mkdir()
    steps = "".join(f"RUN --network=none touch /{number}\n" for number in range(5))
    (context / "Dockerfile").write_text(f"FROM {docker.IMAGE}\n{steps}")
    os.environ.update(api.Api(host.ROOT, "", False).env, DOCKER_BUILDKIT="1")
    build = "build", "--progress=quiet", "--output=type=cacheonly", context
    timed("docker", *build)()
    compare("cached build", 1.05, *build)

    blob = host.WORK / "blob"
    blob.write_bytes(os.urandom(host.MIB) * 1024)
    daemon("run", "--detach", "--name=target", *container, "sleep", "1800")
    compare("cp", 1.1, "cp", "--quiet", blob, "target:/tmp/blob")
    copy = subprocess.Popen(
        ["docker", "--host", ways["through the socket"], "cp", "-q", blob, "target:/tmp/blob"]
    )
    peak = 0.0
    while copy.poll() is None:
        peak = max(peak, server_memory())
        time.sleep(0.1)
    print(f"  the socket's largest process during a copy of 1 GiB: {peak:.1f} MiB")
    daemon("rm", "--force", "target")
    front.terminate()
    front.wait()
    SETTINGS.write_text(settings)

    without, unused = (
        timed(PROGRAM, "run", f"--engine-socket={mode}", "--", "true") for mode in ("off", "auto")
    )
    judge_added("a socket that is never used", unused, without, 1)


def sudo() -> None:
    """What --sudo adds to `run`, against what sudo takes. Only root's job has cgroups to make here."""
    Path("/etc/sudoers.d/bench").write_text("tester ALL=(ALL) NOPASSWD:ALL\n")
    user = "setpriv", "--reuid=tester", "--regid=tester", "--init-groups", "env", "HOME=/home/tester"
    cases: dict[str, Case] = {
        "true": timed(*user, "true"),
        "sudo true": timed(*user, "sudo", "true"),
        "run": timed(*user, PROGRAM, "run", "--", "true"),
        "run as root": timed("setpriv", "--reuid=0", "--init-groups", "env", PROGRAM, "run", "--", "true"),
        "run --sudo": timed(*user, PROGRAM, "run", "--sudo", "--", "true"),
    }
    added(cases, 30)

    def share(baseline: str) -> float:
        nothing, bare, theirs, ours = in_turn(
            *map(cases.__getitem__, ("true", "sudo true", baseline, "run --sudo"))
        )
        return (ours - theirs) / max(bare - nothing, 1e-4)

    judge("over root's job", lambda: share("run as root"), 2)
    judge("over a plain user's", lambda: share("run"), 2)
