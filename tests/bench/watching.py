"""What watching a job's processes costs."""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path

from harness import host
from harness.jobhook import PROGRAM, Jobhook
from measure import Case, engine, judge_ratio, releases, timed, verdict

SOURCE = "#include <map>\n#include <string>\nstd::map<int, std::string> table{{1, std::to_string(1)}};\n"


def watcher_cpu(seconds: float, pid: int | None = None) -> float:
    """The share of a CPU that a watcher takes, in percent."""
    path = f"/proc/{pid or host.watchers()[0]}/schedstat"
    before = int(host.read(path).split()[0])
    time.sleep(seconds)
    return (int(host.read(path).split()[0]) - before) / seconds / 1e7


def watcher() -> None:
    """The watcher of a container with a memory limit, once it samples at its usual pace."""
    ticking = "while :; do sleep 0.2; done"
    cases = {
        "1 idle process": ("exec sleep 600", 0.1),
        "10 processes": (f"leftovers sleeper 8; {ticking}", 0.1),
        "1,000 processes": (f"leftovers sleeper 998; {ticking}", 1),
    }
    engines, pids = [], []
    for script, _ in cases.values():
        engines.append(engine("filter root"))
        engines[-1].start(script, {"job.memory": "1G"})
        pids += set(host.watchers()) - set(pids)
    time.sleep(35)
    for (name, (_, goal)), pid in zip(cases.items(), pids):
        verdict(f"{name}: CPU", watcher_cpu(15, pid), goal, "%")
        private = int(re.findall(r"Anonymous: *(\d+)", host.read(f"/proc/{pid}/smaps_rollup"))[0]) / 1024
        verdict(f"{name}: private memory", private, 0.5 if goal < 1 else 2, " MiB")
    for each in engines:
        each.close()


def in_cgroup(group: Path, script: str) -> Case:
    return timed("sh", "-c", f'echo $$ >{group}/cgroup.procs; exec sh -c "$0"', script)


def workloads() -> None:
    """A parallel build, and a loop of short processes, under `jobhook run`."""
    os.chdir(host.ROOT.make_directory(host.WORK / "build"))
    for number in range(12):
        Path(f"{number}.cpp").write_text(SOURCE)
    Path("Makefile").write_text(f"all: {' '.join(f'{number}.o' for number in range(12))}\n")
    in_job = PROGRAM, "run", "--memory=1G", "--", "sh", "-c"
    make = "make -sB -j2"
    judge_ratio("make", timed(*in_job, make), timed("sh", "-c", make), 1.01)

    loop = "i=0; while [ $((i += 1)) -le 10000 ]; do /bin/true; done"
    group = host.make_limited_cgroup("plain", "1G")
    judge_ratio("a loop, against in one cgroup", timed(*in_job, loop), in_cgroup(group, loop), 1.02)
    host.remove_cgroup("plain")


def day() -> None:
    """The record of a day-long task, whose watcher's clock runs 1,000 times too fast."""
    script = "while :; do hog $((20 + $(date +%N | tail -c2))); sleep 0.05; done"
    command = PROGRAM, "run", "--job=day", "--memory=1G", "--time=24h", "--", "env", "-i", f"PATH={host.PATH}"
    subprocess.run(["faketime", "-f", "+0 x1000", *command, "sh", "-c", script], timeout=300)
    jobhook = Jobhook(host.ROOT, "day")
    points = [point for event in jobhook.events("samples") for point in event["points"]]
    gap = statistics.median(after[0] - before[0] for before, after in zip(points, points[1:]))
    print(f"  {len(points)} points, {gap / 1000:.1f} s apart")
    size = sum(path.stat().st_size for path in jobhook.record_files()) / host.MIB
    # At that speed the watcher can't keep up with a real day's point every four seconds.
    verdict("size, scaled to a real day's points", size * max(1, 24 * 3600 / 4 / len(points)), 2, " MiB")


def victims() -> None:
    """A plain user's OOM kills, while a loop keeps each processor busy."""
    loops = [
        host.ROOT.spawn("timeout", "3600", "sh", "-c", "while :; do :; done")
        for _ in range(os.cpu_count() or 1)
    ]

    def kills(program: str, job: str, limit: str, *command: object) -> list[dict[str, object]]:
        before = len(Jobhook(host.TESTER, job).events("oom_kill"))
        host.TESTER.run(
            program, "run", f"--job={job}", f"--memory={limit}", "--", *command, status=None, timeout=3000
        )
        return Jobhook(host.TESTER, job).events("oom_kill")[before:]

    wanted = int(os.environ.get("JOBHOOK_VICTIMS", 10000))
    for number, (label, program) in enumerate(releases().items()):
        counts = [
            len(kills(program, f"{number}a{batch}", "6M", "outlives", 500)) for batch in range(wanted // 500)
        ]
        # A second victim is the parent, which cuts its batch short.
        verdict(f"second victims in {sum(counts)} kills{label}", sum(count != 500 for count in counts), 0)
        slow = kills(program, f"{number}b", "14M", "sh", "-c", "for i in $(seq 100); do grows 100; done")
        verdict(
            f"victims of {len(slow)} with no command line{label}", sum(not kill["argv"] for kill in slow), 1
        )
    for loop in loops:
        loop.terminate()
