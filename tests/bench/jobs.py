"""What jobhook costs a job, as ratios to baselines that take turns with it. Started by tests/bench/run."""

import itertools
import json
import os
import re
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import host, matrix
from harness.bare import Bare, make_spec, write_bundle
from harness.jobhook import PROGRAM, WRAPPER, Jobhook

HERE = Path(__file__).resolve().parent
LIMIT = {"job.memory": "64M"}
serial = itertools.count()


def engine(tags: str) -> Bare:
    way = matrix.matching(f"bare crun {tags}")[0]
    share = host.WORK / f"share-{next(serial)}"
    share.mkdir(parents=True)
    share.chmod(0o777)
    return Bare(way, way.user, f"bench{next(serial)}", share)


def verdict(what: str, figure: float, goal: float, unit: str = "") -> None:
    print(f"  {what}: {figure:.2f}{unit}; goal {goal}{unit}: {'met' if figure <= goal else 'MISSED'}", flush=True)


def medians(cases: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Milliseconds. The pause lets the kernel finish removing the last case's cgroups and namespaces."""
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds):
        for name, case in cases.items():
            time.sleep(0.05)
            times[name].append(case() * 1000)
    result = {name: statistics.median(values) for name, values in times.items()}
    for name, value in result.items():
        print(f"  {name:34}{value:8.1f} ms")
    return result


def timed(*command: object) -> Callable[[], float]:
    def case() -> float:
        began = time.perf_counter()
        subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    return case


def start() -> None:
    """`crun run` of `true` with a memory limit."""
    crun = engine("hooks root")

    def case(runtime: str, hook: str | Path | None, job: str | None = "bench") -> Callable[[], float]:
        spec = make_spec(crun, "", LIMIT if job else {"job": None})
        spec["process"]["args"] = ["true"]
        spec["hooks"] = {
            stage: [{"path": str(hook), "args": ["hook", stage], "env": [f"PATH={host.PATH}"]}]
            for stage in ("prestart", "poststop")
            if hook
        }
        name = crun.new_name()
        return timed(runtime, "run", "--bundle", write_bundle(crun.user, name, spec), name)

    cases = {
        "no hook": case("crun", None),
        "floor hook": case("crun", HERE / "floor-hook"),
        "shell hook": case("crun", HERE / "shell-hook"),
        "jobhook, hooks alone": case("crun", PROGRAM),
        "jobhook-runtime": case(WRAPPER, None),
        "jobhook-runtime, no job": case(WRAPPER, None, job=None),
    }
    times = medians(cases, 60)
    added = {name: value - times["no hook"] for name, value in times.items()}
    for name in ("jobhook, hooks alone", "jobhook-runtime"):
        verdict(f"{name}, over what the shell hook adds", added[name] / added["shell hook"], 0.1)
    verdict("no job, over what the floor hook adds", added["jobhook-runtime, no job"] / added["floor hook"], 1)


def watcher_cpu(seconds: float) -> float:
    """The share of a CPU that the only watcher takes, in percent."""
    (pid,) = host.watchers()
    before = int(host.read(f"/proc/{pid}/schedstat").split()[0])
    time.sleep(seconds)
    return (int(host.read(f"/proc/{pid}/schedstat").split()[0]) - before) / seconds / 1e7


def watcher() -> None:
    """The watcher of an idle container, once it samples at its usual pace."""
    crun = engine("filter root")
    crun.start(keys=LIMIT)
    time.sleep(10)
    verdict("CPU", watcher_cpu(10), 0.1, "%")
    rollup = host.read(f"/proc/{host.watchers()[0]}/smaps_rollup")
    verdict("private memory", int(re.findall(r"Anonymous: *(\d+)", rollup)[0]) / 1024, 1, " MiB")
    crun.close()


def until_all_dead(lifeline: host.Lifeline, kill: Callable[[], object]) -> float:
    began = time.perf_counter()
    kill()
    select.select([lifeline.end], [], [], 30)
    assert not lifeline.held()
    return time.perf_counter() - began


def teardown() -> None:
    """From init's death until the last leftover's."""

    def by_kernel(count: int) -> float:
        share = engine("hooks root").share
        lifeline = host.Lifeline(share)
        group = host.CGROUPS / "unified/bench"
        group.mkdir()
        script = f"echo 0 >{group}/cgroup.procs; {lifeline.HOLD} leftovers sleeper {count}"
        host.ROOT.run("sh", "-c", script, cwd=share)
        seconds = until_all_dead(lifeline, lambda: (group / "cgroup.kill").write_text("1"))
        host.wait_for(lambda: "populated 0" in host.read(group / "cgroup.events"))
        group.rmdir()
        return seconds

    def by_jobhook(tags: str, count: int) -> float:
        crun = engine(tags)
        lifeline = host.Lifeline(crun.share)
        task = crun.start(f"{lifeline.HOLD} leftovers sleeper {count}; : >ready; exec sleep 600", pid_host=True)
        crun.wait_for_file("ready")
        seconds = until_all_dead(lifeline, lambda: os.kill(task.pid, 9))
        crun.close()
        return seconds

    def after_reaping(case: Callable[..., float], *arguments: object) -> Callable[[], float]:
        return lambda: host.wait_for(lambda: len(os.listdir("/proc")) < 200) and case(*arguments)

    for count in (1000, 5000):
        cases = {
            f"{count}, cgroup.kill": after_reaping(by_kernel, count),
            f"{count}, with a cgroup": after_reaping(by_jobhook, "filter root", count),
            f"{count}, without": after_reaping(by_jobhook, "hooks rootless", count),
        }
        floor, with_cgroup, without = medians(cases, 5).values()
        verdict("with a cgroup, over cgroup.kill", with_cgroup / floor, 1.2)
        verdict("without, over cgroup.kill", without / floor, 2)


def sampling() -> None:
    """The watcher of a container with no cgroup, on an empty host and on a crowded one."""
    crun = engine("hooks rootless")
    crun.start(keys={"job.memory": "4G"}, pid_host=True)
    time.sleep(10)
    alone = watcher_cpu(8)
    host.ROOT.run("leftovers", "sleeper", 5000)
    time.sleep(3)
    crowded = watcher_cpu(8)
    print(f"  alone {alone:.3f}% of a CPU; beside 5,000 processes {crowded:.3f}%")
    verdict("ratio", crowded / alone, 1.2)
    crun.close()
    host.kill_and_wait(*host.pids_named("leftovers"))


def overshoot() -> None:
    """How far `hog` gets past a sampled limit before it is killed."""
    for limit in (64, 1024):
        excess = []
        for _ in range(15):
            crun = engine("hooks rootless")
            crun.run("exec hog 4096 5", {"job.memory": f"{limit}M"}, status=None)
            events = Jobhook(crun.user, crun.job).events("oom_kill")
            newest = max(events, key=lambda event: event["time"])
            excess.append(sum(newest["held"].values()) / host.MIB - limit)
        print(f"  at {limit} MiB: median {statistics.median(excess):.0f} MiB, most {max(excess):.0f} MiB")


def command() -> None:
    """A host command in a cgroup of its own, under systemd."""
    cases = {
        "systemd-run --scope true": timed("systemd-run", "--quiet", "--scope", "true"),
        "jobhook run -- true": timed(PROGRAM, "run", "--", "true"),
    }
    theirs, ours = medians(cases, 15).values()
    verdict("ratio", ours / theirs, 1)


if __name__ == "__main__":
    Path("/etc/jobhook").mkdir(exist_ok=True)
    Path("/etc/jobhook/config.json").write_text(json.dumps({"runtime": "crun"}))
    for name in sys.argv[1:] or ["start", "watcher", "teardown", "sampling", "overshoot"]:
        benchmark = globals()[name]
        print(f"{name}: {benchmark.__doc__}", flush=True)
        benchmark()
