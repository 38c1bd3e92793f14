"""What the benchmarks share."""

import itertools
import statistics
import subprocess
import time
from collections.abc import Callable

from harness import host, matrix
from harness.bare import Bare
from harness.jobhook import PROGRAM

Case = Callable[[], float]
LIMIT = {"job.memory": "64M"}
EARLIER = host.STAGE / "earlier/jobhook"
serial = itertools.count()


def releases() -> dict[str, str]:
    """The programs to measure, by what is added to a case's name."""
    return {"": PROGRAM} | ({", earlier": str(EARLIER)} if EARLIER.exists() else {})


def engine(tags: str) -> Bare:
    way = matrix.matching(f"bare crun {tags}")[0]
    share = host.WORK / f"share-{next(serial)}"
    share.mkdir(parents=True)
    share.chmod(0o777)
    return Bare(way, way.user, f"bench{next(serial)}", share)


def verdict(what: str, figure: float, goal: float, unit: str = "") -> None:
    print(f"  {what}: {figure:.3g}{unit}; goal {goal}{unit}: {'met' if figure <= goal else 'MISSED'}", flush=True)


def medians(cases: dict[str, Case], rounds: int) -> dict[str, float]:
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


def timed(*command: object) -> Case:
    def case() -> float:
        began = time.perf_counter()
        subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    return case
