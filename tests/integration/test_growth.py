"""`compare`, `check --baseline`, and the forms of a report that CI systems read."""

import json
import re
import sys
from xml.etree import ElementTree

from harness import MIB, each_user, ways
from harness.engine import until
from harness.jobhook import validator
from harness.recording import Recording


def run_holding(engine, jobhook, mebibytes):
    """Returns the report of a run whose command is the same each time, and takes that much."""
    (engine.share / "stop").unlink(missing_ok=True)
    task = engine.start(f"hog {mebibytes} 600 & {until('stop')}; kill $!; wait", {"step": "build"})

    def was_seen(report):
        processes = report["steps"][0]["tasks"][0]["processes"]
        return report["state"] == "running" and processes and processes[0]["peak"] >= mebibytes * MIB

    jobhook.report_when(was_seen, "the process to be seen")
    engine.signal("stop")
    task.wait()
    return jobhook.ended()


@ways("")
def test_growth_fails_the_check_and_names_the_command(engine, jobhook, share):
    baseline = share / "baseline.json"
    saved = json.dumps(run_holding(engine, jobhook, 60), indent=1)
    baseline.write_bytes(b"\xef\xbb\xbf" + saved.replace("\n", "\r\n").encode())
    run_holding(engine, jobhook, 63)
    jobhook("check", jobhook.job, "--baseline", baseline, "--max-growth", "20%")
    run_holding(engine, jobhook, 100)
    failure = jobhook("check", jobhook.job, "--baseline", baseline, status=3).stdout
    assert "`hog 100 600` grew from 60 MiB to 100 MiB" in failure
    jobhook("check", jobhook.job, "--baseline", baseline, "--max-growth", " 90 % ")

    for other, was in ((), 63), (("--with", baseline), 60):
        comparison = jobhook.json("compare", jobhook.job, *other)
        validator("compare").validate(comparison)
        first = comparison["commands"][0]
        assert (first["command"], first["before"]["peak"] // MIB) == ("hog 100 600", was)
        assert [step["step"] for step in comparison["steps"]] == ["build"]
    assert re.search(r"hog 100 600 +63 MiB +100 MiB +\+5\d%", jobhook("compare", jobhook.job).stdout)
    assert "| hog 100 600 | 63 MiB |" in jobhook("compare", jobhook.job, "--markdown").stdout


@ways("host root")
def test_a_server_that_grew_fails_the_check_though_its_port_changed(jobhook, share):
    (share / "server.py").write_text(
        "import time\nkept = b'x' * (int(open('size').read()) << 20)\ntime.sleep(600)\n"
    )

    def run(port, mebibytes):
        (share / "size").write_text(str(mebibytes))
        script = f"hog 160 2; {sys.executable} server.py --port {port} & hog 150 3; kill $!; wait"
        jobhook("run", "--job", jobhook.job, "--", "sh", "-c", script, cwd=share)

    run(4711, 20)
    (share / "baseline.json").write_text(jobhook("report", "--json").stdout)
    run(4712, 140)
    told = jobhook("check", jobhook.job, "--baseline", share / "baseline.json", status=3).stdout
    assert "server.py --port 4712` grew from" in told


@each_user
def test_a_baseline_that_will_not_do_is_refused_by_name(jobhook, share):
    Recording(jobhook.user, "ci").task().end()
    whole = jobhook("report", "--json").stdout
    files = {"cut.json": whole[:200], "empty.json": "", "list.json": "[]", "no-peak.json": whole}
    killed = json.loads(whole)
    killed["memory"]["peak_without_cache"] = MIB
    for outcome in "out-of-memory", "failed", "cancelled", "lost":
        files[f"{outcome}.json"] = json.dumps(killed | {"outcome": outcome})
    for name, text in files.items():
        (share / name).write_text(text)
    (share / "wide.json").write_text(whole, encoding="utf-16")
    for path in share / "missing.json", share, *share.iterdir():
        assert str(path) in jobhook("check", "ci", "--baseline", path, status=2).stderr
    assert "ambiguous" in jobhook("check", "ci", "--baseline=x", "--max-growth=0.2", status=2).stderr
    assert "--baseline" in jobhook("check", "ci", "--max-growth=20%", status=2).stderr
    assert "--with FILE" in jobhook("compare", "ci", status=2).stderr


@each_user
def test_advice_on_size_goes_by_earlier_runs_too(jobhook):
    def record(ago, mebibytes):
        memory = dict.fromkeys(("peak", "peak_without_cache"), mebibytes * MIB)
        Recording(jobhook.user, jobhook.job, ago=ago).task(usage={"memory": memory}).end()

    record(7200, 400)
    record(3600, 100)
    assert "Its last good run peaked at up to 400 MiB. Ask for job.memory=512M" in jobhook.text()
    killed = Recording(jobhook.user, jobhook.job, ago=60, limits={"memory": 128 * MIB}).task()
    killed.add("oom_kill", step="build", limit_level="job", limit=128 * MIB, killed_by="kernel").end()
    assert "Its last 2 good runs held up to 400 MiB: try job.memory=512M" in jobhook.text()


@each_user
def test_junit_and_annotations_have_each_finding_as_text(jobhook):
    name = "a<b>&\"'\n::error::%0A,\ufffe"
    run = Recording(jobhook.user, "odd", name=name).task("db").task(name, exit_code=2)
    run.add(
        "oom_kill", step=name, task=0, name="cc", argv=["cc", name], limit_level="job", killed_by="kernel"
    ).end()

    (suite,) = ElementTree.fromstring(jobhook("report", "--junit").stdout)
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "2", "0"]
    budget, db, odd = suite
    assert all(case.get("classname") and float(case.get("time")) > 0 for case in suite)
    assert list(db) == [] and odd.get("name").startswith("step a<b>&\"'")
    assert "lost `cc a<b>&" in budget.find("failure").get("message")
    assert "exited with code 2" in odd.find("failure").text

    lines = jobhook("report", "--github").stdout.splitlines()
    kinds = [re.fullmatch(r"::(\w+) title=[^:,]+::.+", line)[1] for line in lines]
    assert kinds == ["error", "error", "notice"] and "%250A" in lines[0] and "%0A" not in lines[0]
