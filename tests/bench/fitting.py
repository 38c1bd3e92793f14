"""Whether builds that are over their budget finish with --fit, and how soon."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import host
from harness.jobhook import PROGRAM
from measure import Case, judge_ratio, verdict

ROUNDS = int(os.environ.get("JOBHOOK_ROUNDS", "20"))
SIZES = [3, 10, 2, 4, 9, 2, 3, 7, 2, 8, 3, 6]
TOOLS = {
    "make": "make -s -B -j8",
    "ninja": "rm -f *.o; ninja -j8 > /dev/null",
    "cargo": "rm -rf target; cargo build -q --offline -j8",
}
# The peak in MiB and the seconds of each compile in a Release build of jobhook and its tests, with GCC 12.
REAL_BUILD = Path(__file__).with_name("compiles.txt")


def write_sources(folder: Path, growth: float) -> None:
    """A table in each file, since that costs a compiler much memory and little time."""
    names = [f"part{number}" for number in range(len(SIZES))]
    for name, size in zip(names, SIZES):
        rows = range(int(size * growth * 20_000))
        table = ",".join(f"{{{row},{row}.5}}" for row in rows)
        (folder / f"{name}.c").write_text(f"struct {{ int a; double b; }} {name}[] = {{{table}}};\n")
        (folder / name / "src").mkdir(parents=True, exist_ok=True)
        (folder / name / "Cargo.toml").write_text(f'[package]\nname = "{name}"\nversion = "0.1.0"\n')
        table = ",".join(f"({row},{row}.5)" for row in rows[: len(rows) // 8])
        (folder / name / "src/lib.rs").write_text(f"pub static T: &[(i32, f64)] = &[{table}];\n")
    (folder / "Cargo.toml").write_text(f"[workspace]\nmembers = {json.dumps(names)}\n")
    (folder / "Makefile").write_text("CC = gcc\nall: " + " ".join(f"{name}.o" for name in names) + "\n")
    builds = "".join(f"build {name}.o: cc {name}.c\n" for name in names)
    (folder / "build.ninja").write_text(f"rule cc\n  command = gcc -c $in -o $out\n{builds}")


def build(folder: Path, script: str, memory: float, *flags: str) -> tuple[float, dict[str, Any]]:
    began = time.perf_counter()
    words = PROGRAM, "run", "--quiet", f"--memory={int(memory)}", "--report=last.json", *flags
    # /tmp may be in memory, and these tables make far larger temporary files than code does.
    subprocess.run(
        [*words, "--", "env", f"TMPDIR={folder}", "sh", "-c", script], cwd=folder, stderr=subprocess.DEVNULL
    )
    return time.perf_counter() - began, json.loads((folder / "last.json").read_text())


def learn(folder: Path, script: str) -> int:
    """Saves a history, and returns the largest process's peak."""
    _, report = build(folder, script, 1536 * host.MIB if host.EMULATED else 8 << 30, "--fit")
    assert report["outcome"] == "completed", report["outcome"]
    shutil.copy(folder / "last.json", folder / "history.json")
    return max(int(entry.split(":")[1]) for entry in report["history"].split()) << 10


def count_finished(what: str, folder: Path, script: str, memory: float, *flags: str) -> None:
    reports = [build(folder, script, memory, *flags)[1] for _ in range(ROUNDS if flags else 1)]
    finished = sum(report["outcome"] == "completed" for report in reports)
    goal = f"; goal {ROUNDS}: {'met' if finished == ROUNDS else 'MISSED'}" if flags else ""
    print(
        f"  {what}, in {memory / host.MIB:.0f} MiB: finished {finished} of {len(reports)}{goal}", flush=True
    )


def fit() -> None:
    """Real builds with eight at once, under limits that are a multiple of their largest process."""
    folder = host.WORK / "fit"
    folder.mkdir(parents=True)
    with_history = "--fit", "--history=history.json"
    for tool in os.environ.get("JOBHOOK_TOOLS", " ".join(TOOLS)).split():
        script = TOOLS[tool]
        write_sources(folder, 1)
        largest = learn(folder, script)
        count_finished(f"{tool} without --fit", folder, script, 2 * largest)
        count_finished(f"{tool} with history", folder, script, 1.25 * largest, *with_history)
        count_finished(f"{tool} with none", folder, script, 2 * largest, "--fit")
        write_sources(folder, 1.1)
        count_finished(f"{tool} grown by a tenth", folder, script, 1.375 * largest, *with_history)


def fit_cost() -> None:
    """A build that fits anyway."""
    folder = host.WORK / "fit-cost"
    folder.mkdir(parents=True)
    write_sources(folder, 1)

    def make(*flags: str) -> Case:
        return lambda: build(folder, TOOLS["make"], 4 << 30, *flags)[0]

    judge_ratio("ratio", make("--fit"), make(), 1.02)


def fit_speed() -> None:
    """Workers that grow and sleep as the compiles of a real build did, at a quarter of the size and time."""
    folder = host.WORK / "fit-speed"
    folder.mkdir(parents=True)
    compiles = [[float(word) / 4 for word in line.split()] for line in REAL_BUILD.read_text().splitlines()]
    (folder / "work").write_text(
        "".join(f"swells {size:.0f} {seconds * 1000:.0f}\n" for size, seconds in compiles)
    )
    sizes = sorted((size * host.MIB for size, _ in compiles), reverse=True)
    learn(folder, "xargs -P16 -L1 env < work")
    for times in 1.9, 3.5:
        memory = times * sizes[0]
        safe = max(count for count in range(1, 17) if sum(sizes[:count]) < memory)
        ours, report = build(folder, "xargs -P16 -L1 env < work", memory, "--fit", "--history=history.json")
        print(f"  in {times} times the largest, --fit: {ours:.1f} s, {report['outcome']}")
        suspend = f"parallel --will-cite -j16 --memsuspend {sizes[0]:.0f} < work"
        for name, script in (f"-j{safe}", f"xargs -P{safe} -L1 env < work"), ("--memsuspend", suspend):
            theirs, report = build(folder, script, memory, "--time=5m")
            print(f"  {name}: {theirs:.1f} s, {report['outcome']}")
            if report["outcome"] == "completed":
                verdict(f"against {name}", ours / theirs, 0.5)
