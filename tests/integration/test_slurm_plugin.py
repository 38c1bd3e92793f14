"""After `jobhook install slurm`, every job has a record that agrees with Slurm's, and none is harmed."""

import csv
import os
import re
import signal
from pathlib import Path

import pytest
from harness import MIB, OTHER, PATIENCE, ROOT, TESTER, guides, host, slurm, tasks, wait_for
from harness.jobhook import PROGRAM
from harness.matrix import matching
from harness.slurm import until_over

pytestmark = pytest.mark.slurm
PLUGINS = Path("/etc/slurm/plugstack.conf")
RELEASE = Path("/etc/jobhook/slurm-release")
STATES = {"COMPLETED": "completed", "FAILED": "failed", "CANCELLED": "cancelled", "TIMEOUT": "timeout"}


@pytest.fixture
def way():
    return matching("podman crun filter rootless")[0]


@pytest.fixture(autouse=True)
def installed(jobhook, cleanup):
    slurm.start()
    ROOT.run(PROGRAM, "install", "slurm")
    cleanup.callback(ROOT.run, PROGRAM, "uninstall", "slurm")
    cleanup.callback(until_over)
    cleanup.callback(ROOT.run, "scancel", "--state=RUNNING")


@pytest.fixture
def submit(share):
    def sbatch(script, *options, user=TESTER):
        memory = [] if "--mem" in " ".join(options) else ["--mem=200M"]
        words = "sbatch", "--parsable", "--output=%j.out", *memory, *options, f"--wrap={script}"
        return user.run(*words, cwd=share).stdout.strip()

    return sbatch


@pytest.fixture
def finished(submit, jobhook, share):
    """Returns the report and the output of a batch job."""

    def run(script, *options, user=TESTER):
        job = submit(script, *options, user=user)
        until_over()
        return jobhook.as_user(user).ended(f"slurm-{job}"), " ".join(host.read(share / f"{job}.out").split())

    return run


def slurms_state(job):
    return re.search(r"JobState=(\w+)", ROOT.run("scontrol", "show", "job", job).stdout)[1]


def test_uninstall_puts_back_the_site_s_own_lines():
    ROOT.run(PROGRAM, "uninstall", "slurm")
    before = host.read(PLUGINS)
    PLUGINS.write_text(sites := before + "# The site's, with no newline")
    ROOT.run(PROGRAM, "install", "slurm")
    assert "already" in ROOT.run(PROGRAM, "install", "slurm").stdout
    ROOT.run(PROGRAM, "uninstall", "slurm")
    assert PLUGINS.read_text() == sites and not RELEASE.exists()
    PLUGINS.write_text(before)


def test_a_kill_that_the_script_hides_ends_its_output(finished, jobhook):
    report, output = finished("srun sh -c 'grows 400; sleep 1'; echo done", "--job-name=align")
    (kill,) = report["oom_kills"]
    assert (report["outcome"], kill["step"], kill["argv"][0]) == ("out-of-memory", "0", "grows")
    assert report["oom_kills_complete"] and report["memory"]["limit"] == 200 * MIB
    assert re.search(r"done .*Job slurm-\d+: out of memory .*Slurm's --mem of 200 MiB.*try --mem=", output)
    assert output.endswith(f"in slurm job {report['launcher']['job']}.")
    assert all(file.stat().st_uid == TESTER.uid for file in TESTER.records.rglob("*"))
    (row,) = csv.DictReader(jobhook("list", "--csv").stdout.splitlines())
    assert (row["user"], row["slurm_name"], row["partition"]) == ("tester", "align", "main")


def test_the_advice_covers_every_step(finished):
    report, output = finished("srun jobhook run -- hog 20 1; srun hog 350 1", "--mem=1000M")
    assert report["outcome"] == "completed" and [step["step"] for step in report["steps"]] == [
        "batch",
        "0",
        "1",
    ]
    assert 350 < int(re.search(r"ask for --mem=(\d+)M", output)[1]) < 700


@pytest.mark.parametrize(
    "script, options, advice",
    [
        ("srun --mem=400M hog 50 1", ["--mem=1000M"], "ask for --mem=416M"),
        ("srun false; srun hog 50 1", ["--mem=1000M"], None),
        ("srun --mem=60M hog 100 1", [], "try srun --mem=120M"),
        ("hog 400 1", ["--mem-per-cpu=100M", "--cpus-per-task=2"], "try --mem-per-cpu=2"),
    ],
)
def test_the_advice_is_one_that_slurm_takes(finished, script, options, advice):
    _, output = finished(script, *options)
    assert advice in output if advice else "ask for" not in output


def test_output_that_is_kept_apart_stays_the_job_s_own(finished, share):
    assert finished("echo {}", "--error=errors")[1] == "{}"
    assert "completed in" in host.read(share / "errors")


def test_figures_agree_with_time_s_and_count_a_wrapped_step_once(finished, share):
    work = "sh -c 'hog 300 1; timeout --foreground 3 sha1sum /dev/zero; true'"
    timed = "/usr/bin/time -f '%M %U %S' -o time{} {} " + work
    script = f"srun {timed.format(0, '')}; srun {timed.format(1, 'jobhook run --')}"
    report, _ = finished(script, "--mem=600M")
    for step in report["steps"][1:]:
        peak, user, system = map(float, host.read(share / f"time{step['step']}").split())
        assert step["memory"]["peak_without_cache"] == pytest.approx(peak * 1024, rel=0.05)
        assert sum(step["cpu"].values()) == pytest.approx(
            user + system, rel=0.05 if not host.EMULATED else 0.3
        )
    assert sum(report["cpu"].values()) == pytest.approx(
        sum(sum(each["cpu"].values()) for each in report["steps"])
    )


def test_a_container_joins_the_record_and_its_kill_counts_once(engine, finished):
    podman = engine.command("grows 400; exit 0", {"job": None}, flags=["--rm", "--cgroups=disabled"])
    report, _ = finished("srun " + host.shell_line(podman))
    assert [kill["name"] for kill in report["oom_kills"]] == ["grows"]
    assert sum(bool(task["container"]) for task in tasks(report)) == 1


def test_commands_in_one_job_keep_their_own_limits_and_verdicts(finished):
    script = (
        "jobhook run --check --memory=60M -- sleep 3 & jobhook run --check --memory=90M -- sleep 2; wait $!"
    )
    report, output = finished(script)
    assert report["outcome"] == "completed" and output.count("passes") == 2


@pytest.mark.parametrize("size, status", [(20, 0), (400, 3)])
def test_a_check_judges_the_steps_that_its_command_asks_for(finished, size, status):
    _, output = finished(f"jobhook run --check -- sh -c 'srun hog {size} 1; true'; echo status $?")
    assert f"status {status}" in output


def test_leftovers_are_named_and_left_to_slurm(finished):
    report, output = finished("exec > /dev/null; srun sh -c 'sleep 600 > /dev/null 2>&1 &'")
    assert [one["name"] for task in tasks(report) for one in task["leftovers"]] == ["sleep"]
    assert "left 1 process running" in output


def test_each_try_of_a_requeued_job_is_a_run(submit, jobhook, share):
    job = submit("[ -e again ] || { touch again; sleep 600; }")
    wait_for((share / "again").exists, "the first try", 2 * PATIENCE)
    wait_for(lambda: jobhook.runs(f"slurm-{job}"), "the watcher, which the script does not wait for")
    assert "batch" in jobhook("ps", f"slurm-{job}").stdout
    assert [each["user"] for each in jobhook.as_user(ROOT).json("ps", "--all-users")] == ["tester"]
    jobhook.refused(jobhook("kill", f"slurm-{job}", status=2), "scancel")
    ROOT.run("scontrol", "requeue", job)
    wait_for(lambda: ROOT.run("squeue", "-ho%T").stdout == "PENDING\n", "the job to wait", 2 * PATIENCE)
    ROOT.run("scontrol", "update", f"job={job}", "StartTime=now")
    until_over()
    assert [run["outcome"] for run in jobhook.json("list")] == ["completed", "cancelled"]


def test_an_array_s_id_sums_up_its_members(submit, jobhook):
    array = submit("hog $((SLURM_ARRAY_TASK_ID == 2 ? 400 : 30)) 1; true", "--array=1-3")
    until_over()
    report = jobhook.report(f"slurm-{array}")
    outcomes = [(each["launcher"]["array_index"], each["outcome"]) for each in report["members"]]
    assert outcomes == [(1, "completed"), (2, "out-of-memory"), (3, "completed")]
    assert (
        report["memory"]["limit"] == 200 * MIB
        and f"member {array}_2" in jobhook("report", f"slurm-{array}").stdout
    )
    assert jobhook.report(f"slurm-{array}_3")["outcome"] == "completed"
    jobhook("check", f"slurm-{array}", status=3)
    (group,) = jobhook.json("usage", "--by=partition")
    assert (group["partition"], group["runs"]) == ("main", 3)


def test_the_report_can_be_turned_off(finished, jobhook):
    jobhook.configure(slurm_report=False)
    report, output = finished("echo only")
    assert (report["outcome"], output) == ("completed", "only")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_watcher_that_fails_harms_no_job(submit, share, number):
    job = submit("touch ready; until [ -e go ]; do sleep 0.1; done")
    wait_for((share / "ready").exists, "the script", 2 * PATIENCE)
    wait_for(lambda: list(TESTER.records.rglob("*.jsonl")), "the record")
    (watcher,) = host.pids_named("jobhook-watch")
    os.kill(int(watcher), number)
    (share / "go").touch()
    until_over()
    assert slurms_state(job) == "COMPLETED" and ROOT.run("sinfo", "-ho%t").stdout == "idle\n"
    if number == signal.SIGSTOP:
        os.kill(int(watcher), signal.SIGCONT)
    TESTER.run(PROGRAM, "gc")


@pytest.mark.parametrize("damage", ["release", "program", "plugin", "settings"])
def test_a_broken_installation_harms_no_job(submit, share, jobhook, damage):
    if damage == "release":
        RELEASE.write_text("1.01\n")
    elif damage == "settings":
        Path("/etc/jobhook/config.json").write_text("{")
    else:
        missing = "bin/jobhook" if damage == "program" else "slurm.so"
        PLUGINS.write_text(PLUGINS.read_text().replace(missing, "missing"))
    job = submit("srun echo works")
    until_over()
    jobhook.configure()
    assert slurms_state(job) == "COMPLETED" and "works" in host.read(share / f"{job}.out")


def test_forty_jobs_end_as_slurm_says(submit, jobhook, share):
    both = "--partition=both", "--oversubscribe"
    wait = "touch ready$SLURM_JOB_ID; sleep 600"
    # The script, its options, and the outcome where a kill or a limit makes that differ from Slurm's.
    quick = [
        ("true", (), None),
        ("exit 3", (), None),
        ("srun false; true", (), None),
        ("kill -9 $$", (), None),
        ("srun hog 50 1", ("--nodes=2",), None),
        ("srun sh -c 'exit $SLURM_PROCID'", ("--nodes=2",), None),
        ("srun sleep 600 & sleep 2", (), None),
        ("hog 400; true", (), "out-of-memory"),
        ("srun sh -c 'hog $((20 + SLURM_PROCID * 400))'", ("--nodes=2",), "out-of-memory"),
    ]
    cancelled = [
        wait,
        f"srun sh -c '{wait}'",
        f"trap 'exit 0' TERM; sleep 2; {wait} & wait",
        f"trap '' TERM; {wait}",
    ]
    expected = {}
    for script in cancelled:
        job = submit(script, *both, user=OTHER)
        wait_for((share / f"ready{job}").exists, "the job to start", 4 * PATIENCE)
        OTHER.run("scancel", job)
        expected[job] = None
    hung = submit("mkfifo fifo; srun cat fifo", "--time=1", "--nodelist=guest", *both, user=OTHER)
    expected[hung] = None
    expected[submit("srun --time=1 sleep 600; true", "--nodelist=second", *both, user=OTHER)] = "timeout"
    for script, options, outcome in (quick * 4)[:34]:
        expected[submit(script, *options, *both, user=OTHER)] = outcome
    until_over(30 * PATIENCE)
    listed = {run["launcher"]["job"]: run["outcome"] for run in jobhook.as_user(OTHER).json("list")}
    assert len(expected) == 40
    assert listed == {job: outcome or STATES[slurms_state(job)] for job, outcome in expected.items()}
    assert all(f"Job slurm-{job}: " in host.read(share / f"{job}.out") for job in expected)
    assert re.search(r"timed out.*idle for.*`cat fifo`", " ".join(host.read(share / f"{hung}.out").split()))


def test_the_guide(engine, share):
    engine.import_image(host.rootfs(TESTER), "busybox")
    guides.follow("slurm.md", TESTER, share, done=["sudo jobhook install slurm"])
