"""What the benchmarks share."""

import itertools
import operator
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence

from harness import host, matrix
from harness.bare import Bare
from harness.jobhook import PROGRAM

Case = Callable[[], float]
LIMIT = {"job.memory": "64M"}
EARLIER = host.STAGE / "earlier/jobhook"
PATIENCE = int(os.environ.get("JOBHOOK_SECONDS", "120"))  # For each goal.
FEWEST_ROUNDS = 6  # Fewer can't give 95%.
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
    print(
        f"  {what}: {figure:.3g}{unit}; goal {goal}{unit}: {'met' if figure <= goal else 'MISSED'}",
        flush=True,
    )


def spread(figures: list[float]) -> tuple[float, float]:
    """Where the true median is with 95% certainty, by the sign test."""
    ranked = sorted(figures)
    outside = max(int(len(ranked) / 2 - 0.98 * len(ranked) ** 0.5), 0)
    return ranked[outside], ranked[-1 - outside]


def in_turn(*cases: Case) -> list[float]:
    """One round, in any order. The pause lets the kernel finish removing the last case's cgroups and namespaces."""
    times = [0.0] * len(cases)
    for place in random.sample(range(len(cases)), len(cases)):
        time.sleep(0.05)
        times[place] = cases[place]()
    return times


def judge(what: str, figure_of_a_round: Callable[[], float], goal: float) -> None:
    """Repeats until the goal is outside the spread, or the time is up."""
    figures = [figure_of_a_round() for _ in range(FEWEST_ROUNDS)]
    deadline = time.monotonic() + PATIENCE
    settled = (
        time.monotonic() + PATIENCE / 10
    )  # A goal that is decided at once still deserves a narrow spread.
    while time.monotonic() < (deadline if spread(figures)[0] <= goal < spread(figures)[1] else settled):
        figures += [figure_of_a_round() for _ in range(1 + len(figures) // 8)]
    low, high = spread(figures)
    result = "met" if high <= goal else "MISSED" if low > goal else "UNDECIDED"
    figure = f"{statistics.median(figures):.3f} ({low:.3f} to {high:.3f}) in {len(figures)} rounds"
    print(f"  {what}: {figure}; goal {goal}: {result}", flush=True)


def judge_ratio(what: str, ours: Case, baseline: Case, goal: float) -> None:
    judge(what, lambda: operator.truediv(*in_turn(ours, baseline)), goal)


def judge_added(what: str, ours: Case, baseline: Case, goal: float) -> None:
    judge(f"{what}, in ms", lambda: operator.sub(*in_turn(ours, baseline)) * 1000, goal)


def added(cases: dict[str, Case], rounds: int) -> None:
    """The first case's milliseconds, and what each other one adds to them in the same round."""
    first, *others = zip(*(in_turn(*cases.values()) for _ in range(rounds)))
    columns = [first, *([ours - base for ours, base in zip(column, first)] for column in others)]
    for place, (name, seconds) in enumerate(zip(cases, columns)):
        show(f"{name} adds" if place else name, seconds)


def show(name: str, seconds: Sequence[float]) -> float:
    times = [each * 1000 for each in seconds]
    median = statistics.median(times)
    print("  {:34}{:8.1f} ms ({:.1f} to {:.1f})".format(name, median, *spread(times)), flush=True)
    return median


def medians(cases: dict[str, Case], rounds: int) -> dict[str, float]:
    """Milliseconds."""
    columns = zip(*(in_turn(*cases.values()) for _ in range(rounds)))
    return {name: show(name, seconds) for name, seconds in zip(cases, columns)}


def timed(*command: object) -> Case:
    def case() -> float:
        began = time.perf_counter()
        subprocess.run(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True
        )
        return time.perf_counter() - began

    return case
