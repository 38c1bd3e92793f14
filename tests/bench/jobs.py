"""What jobhook costs a job, as ratios to baselines that take turns with it. Started by tests/bench/run."""

import json
import os
import select
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from engine_socket import engine_socket, sudo
from fitting import fit, fit_cost, fit_speed
from harness import host
from harness.jobhook import PROGRAM, Jobhook
from measure import FEWEST_ROUNDS, LIMIT, engine, in_turn, judge, judge_ratio, medians, timed
from pods import pod
from records import records
from scheduler import slurm_steps
from starts import calls, command, crun, podman, rootless, run, thousand
from tracing import trace
from watching import day, victims, watcher, watcher_cpu, workloads


def until_all_dead(lifeline: host.Lifeline, kill: Callable[[], object]) -> float:
    began = time.perf_counter()
    kill()
    select.select([lifeline.end], [], [], 30)
    assert not lifeline.held()
    return time.perf_counter() - began


def teardown() -> None:
    """From init's death until the last leftover's, against killing the same container through its cgroup."""

    def until_killed(tags: str, count: int, by_kernel: bool = False) -> float:
        bare = engine(tags)
        lifeline = host.Lifeline(bare.share)
        script = f"{lifeline.HOLD} leftovers sleeper {count}; : >ready; exec sleep 600"
        task = bare.start(script, {"job": None} if by_kernel else {}, pid_host=True)
        bare.wait_for_file("ready")
        kill_file = host.CGROUPS / "unified" / task.name / "cgroup.kill"
        seconds = until_all_dead(lifeline, lambda: kill_file.write_text("1") if by_kernel else os.kill(task.pid, 9))
        bare.close()
        return seconds

    def after_reaping(case: Callable[..., float], *arguments: object) -> Callable[[], float]:
        return lambda: host.wait_for(lambda: len(os.listdir("/proc")) < 200) and case(*arguments)

    for count in (1000, 5000):
        cases = {
            f"{count}, cgroup.kill": after_reaping(until_killed, "hooks root", count, True),
            f"{count}, with a cgroup": after_reaping(until_killed, "filter root", count),
            f"{count}, without": after_reaping(until_killed, "hooks rootless", count),
        }
        medians(cases, FEWEST_ROUNDS)
        floor, with_cgroup, without = cases.values()
        judge_ratio("with a cgroup, over cgroup.kill", with_cgroup, floor, 1.2)
        judge_ratio("without, over cgroup.kill", without, floor, 2)


def stopping() -> None:
    """`jobhook end` of a job of many host commands."""

    def until_ended(count: int) -> float:
        jobhook = Jobhook(host.ROOT, "many")
        jobhook("create", "many")
        launchers, marks = [], host.ROOT.make_directory(host.WORK / "stopping") / "started"
        marks.write_text("")
        command = "sh", "-c", f"echo >>{marks}; exec sleep 600"
        for started in range(1, count + 1):
            launchers.append(host.ROOT.spawn(PROGRAM, "run", "--job", "many", "--", *command))
            if started % 50 == 0:
                host.wait_for(lambda: marks.stat().st_size >= started)
        time.sleep(2)
        began = time.perf_counter()
        jobhook("end", "many", timeout=300)
        seconds = time.perf_counter() - began
        for launcher in launchers:
            launcher.wait()
        return seconds

    judge_ratio("1,000 tasks over 100", lambda: until_ended(1000), lambda: until_ended(100), 12)


def mirroring() -> None:
    """What showing a limit to a container costs at its start, and what it gains a Node script."""

    def start(keys: dict[str, str]) -> float:
        bare = engine("filter root")
        began = time.perf_counter()
        bare.run("true", keys)
        return time.perf_counter() - began

    def share() -> float:
        """The limit's own cost is in the difference too, so this is an upper bound."""
        alone, in_job, limited = in_turn(*(partial(start, keys) for keys in ({"job": None}, {}, LIMIT)))
        return (limited - in_job) / max(limited - alone, 1e-4)

    judge("share of jobhook's cost", share, 0.05)

    script = "const kept = []; for (let i = 0; i < 1500; i++) kept[i % 100] = new Array(131072).fill(i + 0.5)"
    group = host.make_limited_cgroup("node", "320M")
    own = timed("sh", "-c", f'echo $$ >{group}/cgroup.procs; exec node -e "$0"', script)
    jobs = timed(PROGRAM, "run", "--memory=320M", "--", "node", "-e", script)
    judge_ratio("Node under the job's limit, over under its own", jobs, own, 1.05)
    host.remove_cgroup("node")


def sampling() -> None:
    """The watcher of a container with no cgroup, on an empty host and on a crowded one."""
    bare = engine("hooks rootless")
    bare.start(keys={"job.memory": "4G"}, pid_host=True)
    time.sleep(10)

    def crowded() -> float:
        host.ROOT.run("leftovers", "sleeper", 5000)
        time.sleep(2)
        share = watcher_cpu(3)
        host.kill_and_wait(*host.pids_named("leftovers"))
        time.sleep(1)
        return share

    judge_ratio("beside 5,000 processes, over alone", crowded, lambda: watcher_cpu(3), 1.2)
    bare.close()


def overshoot() -> None:
    """How far `hog` gets past a sampled limit before it is killed."""
    for limit in (64, 1024):
        excess = []
        for _ in range(15):
            bare = engine("hooks rootless")
            bare.run("exec hog 4096 5", {"job.memory": f"{limit}M"}, status=None)
            events = Jobhook(bare.user, bare.job).events("oom_kill")
            newest = max(events, key=lambda event: event["time"])
            excess.append(sum(newest["held"].values()) / host.MIB - limit)
        print(f"  at {limit} MiB: median {statistics.median(excess):.0f} MiB, most {max(excess):.0f} MiB")


IN_SANDBOX = [crun, calls, run, podman, thousand, watcher, workloads, teardown, stopping, mirroring, sampling]
IN_SANDBOX += [overshoot, engine_socket, sudo, trace, records]
IF_NAMED = [command, rootless, victims, pod, day, slurm_steps, fit, fit_cost, fit_speed]

if __name__ == "__main__":
    Path("/etc/jobhook").mkdir(exist_ok=True)
    Path("/etc/jobhook/config.json").write_text(json.dumps({"runtime": "crun"}))
    by_name = {benchmark.__name__: benchmark for benchmark in IN_SANDBOX + IF_NAMED}
    for benchmark in [by_name[name] for name in sys.argv[1:]] or IN_SANDBOX:
        print(f"{benchmark.__name__}: {benchmark.__doc__}", flush=True)
        benchmark()
