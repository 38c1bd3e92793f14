"""How the cost of a hook call, `report`, `list` and `usage` grows with the stored records."""

import datetime
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from harness.jobhook import PROGRAM
from measure import Case, judge, judge_ratio, medians, timed, verdict

STORED = 100_000
JOB = "bench"


def container(work: Path, records: Path) -> Case:
    """Runs `true` as a job that is recorded in `records`."""
    bundle = work / f"bundle-{records.name}"
    (bundle / "rootfs").mkdir(parents=True)
    shutil.copy("/bin/busybox", bundle / "rootfs/true")
    hooks = {
        stage: [{"path": PROGRAM, "args": ["jobhook", stage, "--records", str(records)]}]
        for stage in ("prestart", "poststop")
    }
    spec = {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {"user": {"uid": 0, "gid": 0}, "args": ["/true"], "cwd": "/"},
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
        ],
        "linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}]},
        "annotations": {"io.jobhook.job": JOB, "io.jobhook.job.memory": "64M"},
        "hooks": hooks,
    }
    (bundle / "config.json").write_text(json.dumps(spec))
    return timed("crun", "run", "--bundle", bundle, bundle.name)


def store(records: Path, model: list[str], job: str, number: int, host: str, ago: float) -> None:
    """Writes a real record again, as another run."""
    when = time.time() - ago
    stamp = (
        datetime.datetime.fromtimestamp(when, datetime.timezone.utc).isoformat(timespec="milliseconds")[:-6]
        + "Z"
    )
    events = [json.loads(line) | {"time": stamp} for line in model]
    events[0] |= {"job": job, "run": f"{number:06}", "host": host}
    folder = records / "uid_0" / job
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stamp.translate(str.maketrans('', '', '-:.'))}-{number:06}@{host}.jsonl"
    path.write_text("".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events))
    for changed in (path, folder):
        os.utime(changed, (when, when))


def measure(work: Path) -> None:
    def jobhook(records: str, *arguments: str) -> Case:
        return timed(PROGRAM, *arguments, "--records", work / records)

    in_empty, in_full, in_same = (container(work, work / name) for name in ("empty", "full", "same"))
    in_empty()
    jobhook("empty", "check", JOB)()
    model = next((work / "empty").rglob("*.jsonl")).read_text().splitlines()
    here = json.loads(model[0])["host"]

    # A CI system gives each run a name of its own, which is the costlier case for `list`.
    for name, count in (("full", STORED), ("tenth", STORED // 10)):
        for number in range(count):
            store(work / name, model, f"ci-{number}", number, here, ago=(count - number) * 60)
    for number in range(STORED):
        store(work / "same", model, JOB, number, here, ago=(STORED - number) * 60)
    for count in (100, 1000):
        for number in range(count):
            store(work / f"hosts-{count}", model, JOB, number, f"node{number}", ago=60)
    os.sync()
    in_full()

    report = "report", JOB
    judge_ratio(
        "report JOB, beside 100,000 other jobs", jobhook("full", *report), jobhook("empty", *report), 1.2
    )
    judge("report JOB, with 100,000 runs of its own, in ms", lambda: jobhook("same", *report)() * 1000, 100)
    judge_ratio("the hooks, beside 100,000 other jobs", in_full, in_empty, 1.2)
    judge_ratio("the hooks, with 100,000 runs of this job", in_same, in_empty, 1.2)
    for words, goal in (["list"], 12), (["usage"], 12), (["list", "--limit=20"], 1):
        judge_ratio(
            f"{' '.join(words)}, 100,000 jobs over 10,000",
            jobhook("full", *words),
            jobhook("tenth", *words),
            goal,
        )
    medians(
        {"list of 10,000": jobhook("tenth", "list"), "its first 20": jobhook("tenth", "list", "--limit=20")},
        6,
    )
    process = subprocess.Popen([PROGRAM, "usage", "--records", work / "full"], stdout=subprocess.DEVNULL)
    verdict("usage of 100,000 jobs", os.wait4(process.pid, 0)[2].ru_maxrss / 1024, 100, " MiB")
    merged = "report", JOB, "--json"
    judge_ratio(
        "report, 1,000 hosts over 100", jobhook("hosts-1000", *merged), jobhook("hosts-100", *merged), 12
    )


def records() -> None:
    """Commands and hooks beside 100,000 stored runs."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        measure(Path(work))
