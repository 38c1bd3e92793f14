"""What jobhook adds to the life of a container or a command."""

import json
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from harness import host
from harness.bare import make_spec, write_bundle
from harness.engine import FOREVER
from harness.jobhook import PROGRAM, WRAPPER
from harness.podman import set_up
from measure import EARLIER, LIMIT, Case, added, engine, in_turn, judge, judge_ratio, medians, releases, timed, verdict

HERE = Path(__file__).resolve().parent
BASELINES = {"no hook": None, "floor hook": HERE / "floor-hook", "shell hook": HERE / "shell-hook"}
STAGES = ("prestart", "poststop")


def hook(program: str | Path, stage: str) -> dict[str, object]:
    return {"path": str(program), "args": ["hook", stage], "env": [f"PATH={host.PATH}"]}


def after_filter(bundle: Path, run: Case) -> Case:
    shutil.copy(bundle / "config.json", bundle / "given.json")

    def case() -> float:
        with open(bundle / "given.json") as given, open(bundle / "config.json", "w") as filtered:
            began = time.perf_counter()
            subprocess.run([PROGRAM, "precreate"], stdin=given, stdout=filtered, check=True)
            return time.perf_counter() - began + run()

    return case


def traced(log: Path) -> list[str]:
    """What goes before a command to have its system calls, and its watcher's, written to `log`."""
    return ["/usr/bin/strace", "-DDD", "-f", "-qq", "-s", "200", "-A", "-o", str(log)]


def print_counts(what: str, log: Path) -> None:
    host.wait_for(lambda: not host.pids_named("strace"))
    calls = re.findall(r"^\d+ +(\w+\(.*)", host.read(log), re.MULTILINE)
    requests = [call for call in calls if call.startswith("sendmsg(") and "/org/freedesktop/systemd1" in call]
    connections = [call for call in calls if call.startswith("connect(") and "systemd/private" in call]
    print(f"  {what}: {len(calls)} system calls; {len(requests)} D-Bus requests on {len(connections)} connections")


def compare(cases: dict[str, Case], rounds: int) -> None:
    added(cases, rounds)

    def share(name: str, baseline: str) -> float:
        none, theirs, ours = in_turn(cases["no hook"], cases[baseline], cases[name])
        # Noise can put a hook below no hook at all, and a negative ratio would meet any goal.
        return (ours - none) / max(theirs - none, 1e-4)

    for name in cases:
        if name in BASELINES or name.endswith("earlier"):
            continue
        goals = {"shell hook": 0.07 if name == "hooks alone" else 0.1, "floor hook": 2}
        for baseline, goal in ({"floor hook": 1} if name.endswith("no job") else goals).items():
            judge(f"{name}, over what the {baseline} adds", lambda: share(name, baseline), goal)


def crun() -> None:
    """`crun run` of `true` with a memory limit."""
    bare = engine("hooks root")

    def case(program: str | Path | None, runtime: str = "crun", job: bool = True, filters: bool = False) -> Case:
        spec = make_spec(bare, "", LIMIT if job else {"job": None})
        spec["process"]["args"] = ["true"]
        spec["hooks"] = {stage: [hook(program, stage)] for stage in STAGES if program}
        name = bare.new_name()
        bundle = write_bundle(bare.user, name, spec)
        run = timed(runtime, "run", "--bundle", bundle, name)
        return after_filter(bundle, run) if filters else run

    cases = {name: case(program) for name, program in BASELINES.items()} | {
        "hooks alone": case(PROGRAM),
        "with the filter": case(PROGRAM, filters=True),
        "jobhook-runtime": case(None, WRAPPER),
        "jobhook-runtime, no job": case(None, WRAPPER, job=False),
    }
    if EARLIER.exists():
        cases |= {"hooks alone, earlier": case(EARLIER), "jobhook-runtime, earlier": case(None, f"{EARLIER}-runtime")}
    compare(cases, 100)


def podman_case(user: host.User, name: str, program: str | Path | None, filters: bool = False, log: Path | None = None) -> Case:
    directory = user.make_directory(host.WORK / user.name / name.replace(" ", "-"))
    for stage in [*STAGES, *["precreate"] * filters] if program else []:
        call = hook(program, stage)
        if log:
            call |= {"path": traced(log)[0], "args": [*traced(log), str(program), stage]}
        definition = {"version": "1.0.0", "hook": call, "when": {"always": True}, "stages": [stage]}
        (directory / f"{stage}.json").write_text(json.dumps(definition))
    annotations = [f"--annotation=io.jobhook.{key}={value}" for key, value in ({"job": "bench"} | LIMIT).items()]
    line = ["podman", "--runtime", "crun", "--hooks-dir", directory, "run", "--rm", *annotations]

    def case() -> float:
        began = time.perf_counter()
        user.run(*line, "--rootfs", host.rootfs(user), "true")
        return time.perf_counter() - began

    return case


def podman() -> None:
    """`podman run --rm` of the same, with crun."""
    set_up(host.ROOT)
    cases = {name: podman_case(host.ROOT, name, program) for name, program in BASELINES.items()}
    cases["hooks alone"] = podman_case(host.ROOT, "alone", PROGRAM)
    cases["with the filter"] = podman_case(host.ROOT, "filter", PROGRAM, filters=True)
    if EARLIER.exists():
        cases["with the filter, earlier"] = podman_case(host.ROOT, "earlier", EARLIER, filters=True)
    compare(cases, 60)
    count_calls(host.ROOT)


def count_calls(user: host.User) -> None:
    for name, filters in {"hooks alone": False, "with the filter": True}.items():
        log = user.make_directory(host.WORK / user.name) / f"{name}.calls"
        podman_case(user, f"traced {name}", PROGRAM, filters, log)()
        print_counts(name, log)


def rootless() -> None:
    """The same for a plain user with a systemd manager."""
    set_up(host.TESTER)
    cases = {
        "no hook": podman_case(host.TESTER, "none", None),
        "hooks alone": podman_case(host.TESTER, "alone", PROGRAM),
        "with the filter": podman_case(host.TESTER, "filter", PROGRAM, filters=True),
    }
    added(cases, 9)
    count_calls(host.TESTER)


def thousand() -> None:
    """The filter and `crun run --detach`, while the job's earlier containers go on running."""
    bare = engine("filter root")
    room_for_all = {"job.memory": "8G"}

    def one_more(in_job: bool) -> Case:
        spec = make_spec(bare, FOREVER, room_for_all)
        name = "in-job" if in_job else "no-hook"
        bundle = write_bundle(bare.user, name, spec if in_job else spec | {"hooks": {}})
        start = timed("crun", "run", "--detach", "--bundle", bundle, name)
        start = after_filter(bundle, start) if in_job else start

        def case() -> float:
            seconds = start()
            bare.delete(name)
            return seconds

        return case

    ours, no_hook, times = one_more(True), one_more(False), []
    for running in (9, 999):
        while len(bare.names) < running:
            bare.start(keys=room_for_all)
        time.sleep(10)  # A young task is sampled often.
        name = f"container {running + 1}"
        times.append(medians({name: ours, "one with no hook beside it": no_hook}, 60)[name])
    verdict("the 1,000th over the 10th", times[1] / times[0], 1.2)
    bare.close()


def run() -> None:
    """`jobhook run -- true`."""
    cases = {f"run{label}": timed(program, "run", "--", "true") for label, program in releases().items()}
    medians(cases, 100)
    if EARLIER.exists():
        judge_ratio("over the earlier release", cases["run"], cases["run, earlier"], 0.5)


def command() -> None:
    """A host command in a cgroup of its own, under systemd."""
    cases = {
        "systemd-run --scope true": timed("systemd-run", "--quiet", "--scope", "true"),
        "jobhook run -- true": timed(PROGRAM, "run", "--", "true"),
    }
    theirs, ours = cases.values()
    judge_ratio("ratio", ours, theirs, 1.2)
    log = host.ROOT.make_directory(host.WORK) / "run.calls"
    host.ROOT.run(*traced(log), PROGRAM, "run", "--", "true")
    print_counts("jobhook run", log)


def count_in(log: Path) -> int:
    host.wait_for(lambda: not host.pids_named("strace"))
    return len(re.findall(r"^\d+ +\w+\(", host.read(log), re.MULTILINE))


def calls() -> None:
    """The system calls of jobhook's own processes in a `crun run` of `true` with a memory limit."""
    bare = engine("hooks root")

    def count(program: str | Path, filters: bool) -> int:
        name = bare.new_name()
        log = bare.user.make_directory(host.WORK) / f"{name}.calls"
        spec = make_spec(bare, "", LIMIT)
        spec["process"]["args"] = ["true"]
        spec["hooks"] = {stage: [{"path": traced(log)[0], "args": [*traced(log), str(program), stage]}] for stage in STAGES}
        bundle = write_bundle(bare.user, name, spec)
        if filters:
            config = bundle / "config.json"
            config.write_text(bare.user.run(*traced(log), program, "precreate", input=config.read_text()).stdout)
        bare.user.run("crun", "run", "--bundle", bundle, name)
        return count_in(log)

    for label, program in releases().items():
        alone, filtered = (statistics.median(count(program, filters) for _ in range(9)) for filters in (False, True))
        verdict(f"the hooks{label}", alone, 700)
        verdict(f"what the filter adds{label}", filtered - alone, 250)
