"""What a workflow manager needs: limits for one task, retries, and a report that stays short."""

import csv

import pytest
from harness import MIB, ROOT, TESTER, guides, host, only_task, tasks, ways
from harness.matrix import Way


@pytest.fixture
def way():
    return Way("host", "runc", "run", ROOT)


@pytest.mark.main
@ways("")
def test_task_memory_holds_one_task_and_spares_its_step(engine, jobhook):
    keys = {"step": "rule", "task.memory": "100M"}
    engine.start("hog 70 600 ready", keys)
    engine.wait_for_file("ready")
    engine.run("hog 70 1", keys)
    engine.run("hog 200 5; exit 0", keys)
    (kill,) = jobhook.report_when(lambda report: report["oom_kills"], "the kill")["oom_kills"]
    assert (kill["task"], kill["limit_level"], kill["limit"]) == (2, "task", 100 * MIB)
    jobhook("end", jobhook.job)
    assert "task.memory=208M" in jobhook.text().replace("--task-", "task.")


@pytest.mark.ci
@pytest.mark.parametrize("user", [ROOT, TESTER], ids=["root", "plain"])
def test_task_time_stops_one_task_and_the_step_goes_on(jobhook, user):
    jobhook = jobhook.as_user(user)
    jobhook("create", jobhook.job)
    run = "run", "--job", jobhook.job, "--step=rule"
    # It must be idle for half of its time, and a busy emulator can take a second to start it.
    limit = "6s" if host.EMULATED else "2s"
    told = jobhook(*run, f"--task-time={limit}", "--", "sleep", 600, status=143).stderr
    jobhook(*run, "--", "true")
    jobhook("end", jobhook.job)
    assert f"time limit of {limit}" in told and "what `sleep 600` waits for" in jobhook.text()
    assert [task["stopped_by"] for task in tasks(jobhook.report())] == ["timeout", None]


@ways("podman filter")
def test_a_container_has_the_limits_of_the_command_above_it(engine, jobhook):
    podman = engine.command("hog 200 5; exec sleep 600", {"job": None}, flags=["--rm"])
    seconds = 40 if host.EMULATED else 6
    jobhook(
        "run", "--job", jobhook.job, "--task-memory=120M", f"--task-time={seconds}", "--", *podman, status=137
    )
    assert [(kill["name"], kill["limit_level"]) for kill in jobhook.ended()["oom_kills"]] == [("hog", "task")]


@pytest.mark.ci
@pytest.mark.parametrize("user", [ROOT, TESTER], ids=["root", "plain"])
def test_a_step_with_no_task_takes_new_limits(jobhook, user):
    jobhook = jobhook.as_user(user)
    jobhook("create", jobhook.job)
    run = "run", "--job", jobhook.job, "--step=rule"
    jobhook(*run, "--step-memory=50M", "--", "hog", 100, 5, status=137)
    jobhook(*run, "--step-memory=200M", "--step-time=1s", "--", "hog", 100, 600, status=143)
    jobhook(*run, "--step-memory=200M", "--step-time=5m", "--", "hog", 100, 2)
    jobhook("end", jobhook.job)
    (step,) = jobhook.report()["steps"]
    assert (step["memory"]["limit"], len(step["tasks"]), step["failed_tasks"]) == (200 * MIB, 3, 2)
    assert 100 * MIB < step["largest_task_peak"] < 120 * MIB and step["seconds"] > 3
    assert "time limit of 1s" in jobhook.text() and "needs more" not in jobhook.text()


def test_a_retry_that_passes_sizes_its_rule(jobhook):
    rule = "jobhook run --step=rule --task-memory={} -- hog 80 1"
    jobhook("run", "--job", jobhook.job, "--", "sh", "-c", f"{rule.format('50M')} || {rule.format('900M')}")
    assert "The work went on" in jobhook.text() and "Ask for --task-memory=1" in jobhook.text()


@pytest.mark.sandbox
def test_four_hundred_tasks_fit_on_a_screen_and_in_a_csv_file(jobhook, share):
    for number in range(200):
        (share / f"sample{number}").write_text("" if number in (7, 150) else "data")
    script = (
        "for tool in 'grep -q data' 'wc -c'; do ls | xargs -P4 -n1 jobhook run --quiet -- $tool; done; true"
    )
    jobhook("run", "--job", jobhook.job, "--", "sh", "-c", script, cwd=share)
    lines = jobhook("report", jobhook.job).stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert [line.split()[2:4] for line in lines if line.startswith("grep -q")] == [["200", "2"]]
    assert "sample7`" in jobhook.text() and "sample150`" in jobhook.text()
    rows = list(csv.DictReader(jobhook("report", "--csv", jobhook.job).stdout.splitlines()))
    assert len(rows) == 401 and sum(row["exit_code"] == "1" for row in rows) == 2


def test_a_site_can_cap_a_task(jobhook):
    jobhook.configure(limits={"task.memory": "100M"})
    jobhook.refused(jobhook("run", "--task-memory=1G", "--", "true", status=125), "above the 100 MiB")
    jobhook("run", "--job", jobhook.job, "--", "true")
    assert only_task(jobhook.report())["limits"]["memory"] == 100 * MIB


def test_root_s_gc_cleans_up_for_every_user(jobhook):
    jobhook.as_user(TESTER)("run", "--", "true")
    jobhook.configure(retention="1ms")
    assert "Removed 1 record" in jobhook("gc", "--all-users").stdout
    assert jobhook.as_user(TESTER).json("list") == []


@pytest.mark.twin
@ways("podman crun filter rootless")
def test_the_guide_to_snakemake(engine, jobhook, share):
    engine.import_image(host.rootfs(TESTER), "busybox")
    guides.follow("workflow.md", TESTER, share, done=["jobhook install podman"])
    steps = {step["step"]: step for step in jobhook.report("flow")["steps"]}
    assert (steps["sort"]["failed_tasks"], len(steps["sort"]["tasks"])) == (1, 4)
    assert sum(bool(task["container"]) for task in steps["count"]["tasks"]) == 3
