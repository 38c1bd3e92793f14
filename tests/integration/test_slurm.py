"""Rootless containers under a real one-node Slurm."""

import subprocess

import pytest
from harness import MIB, OTHER, PATIENCE, TESTER, guides, host, slurm, tasks, wait_for, ways
from harness.bare import make_spec, write_bundle
from harness.jobhook import PROGRAM
from harness.slurm import until_over

pytestmark = [pytest.mark.slurm, ways("podman crun filter rootless")]
UNMARKED = {"job": None}


@pytest.fixture(autouse=True)
def detect(jobhook):
    slurm.start()
    jobhook.configure(detect=["slurm"])


def the_job(jobhook):
    (run,) = jobhook.json("list")
    return jobhook.ended(run["job"])


def test_a_container_is_held_to_the_slurm_job_s_memory_and_cpus(engine, jobhook):
    podman = engine.command("nproc; hog 400; exit 0", UNMARKED, flags=["--rm"])
    result = TESTER.run("srun", "--mem=200M", "-c1", "sh", "-c", 'echo $SLURM_JOB_ID; "$@"', "sh", *podman)
    job_id, cpus = result.stdout.split()
    assert cpus == "1"
    report = the_job(jobhook)
    assert (report["outcome"], report["memory"]["limit"]) == ("out-of-memory", 200 * MIB)
    assert report["allocated_cpus"] == 1 and 0 < report["cpu_efficiency"] < 1.1
    (step,) = jobhook.events("step_start")
    assert step["launcher"] == {"system": "slurm", "job": job_id, "step": "0"}


def test_the_ranks_of_a_step_share_one_step(engine, jobhook):
    podman = host.shell_line(engine.command("true", UNMARKED, flags=["--rm"], name="RANK"))
    TESTER.run("srun", "--mem=400M", "-n2", "sh", "-c", podman.replace("RANK", "rank$SLURM_PROCID"))
    (step,) = the_job(jobhook)["steps"]
    assert sorted(task["rank"] for task in step["tasks"]) == ["0", "1"]


@pytest.mark.guest
def test_a_task_that_slurm_has_lost_keeps_its_step_s_limit_and_is_warned_of(engine, jobhook):
    engine.run("true", UNMARKED)  # With its pause process there, podman moves itself, not a child.
    TESTER.run("srun", "--mem=200M", *engine.command("true", UNMARKED))
    assert the_job(jobhook)["steps"][0]["memory"]["limit"] == 200 * MIB
    assert "scancel can't reach it; run podman with --cgroups=disabled" in jobhook("log").stdout


@pytest.mark.parametrize(
    "task, flags", [(["sh", "-c", '"$@"; exit', "sh"], []), ([], ["--cgroups=disabled"])], ids=["script", "stays"]
)
def test_scancel_ends_a_container_that_ignores_sigterm(engine, jobhook, spawn, task, flags):
    engine.run("true", UNMARKED)
    lifeline = host.Lifeline(engine.share)
    script = lifeline.HOLD + "trap '' TERM; touch ready; exec sleep 600"
    podman = engine.command(script, UNMARKED, flags=flags)
    srun = spawn("srun", "--mem=200M", *task, *podman, stderr=subprocess.DEVNULL)
    engine.wait_for_file("ready")
    TESTER.run("scancel", "--me")
    wait_for(lambda: not lifeline.held(), "the container to die")
    srun.wait(PATIENCE)
    assert the_job(jobhook)["outcome"] == "cancelled"
    assert engine.run("echo works", UNMARKED).stdout == "works\n"


@pytest.mark.guest
def test_the_wrapper_runs_from_oci_conf(engine_for, jobhook):
    engine = engine_for("bare crun wrapper rootless")
    spec = make_spec(engine, "true", UNMARKED)
    spec["root"]["path"] = "rootfs"
    spec["process"]["terminal"] = False
    bundle = write_bundle(TESTER, jobhook.job, spec)
    (bundle / "rootfs").symlink_to(host.rootfs(TESTER))
    # In Slurm's cgroup only the victim's status proves a kill, and this kernel drops that when it is reaped.
    script = "(hog 300 & exec sleep 600) & until grep -qs '(hog) Z' /proc/*/stat; do sleep 1; done; sleep 3"
    command = ["srun", "--mem=100M", "--container", bundle, "/bin/sh", "-c", script]
    TESTER.run(*command, cwd="/share", status=None)
    report = the_job(jobhook)
    assert report["outcome"] == "out-of-memory" and len(tasks(report)) == 1
    (kill,) = report["oom_kills"]
    assert report["steps"][0]["memory"]["peak"] >= min(kill["memory"] or 0, 100 * MIB)
    assert jobhook.events("job_start")[0]["launcher"]["system"] == "slurm"


def test_the_example_batch_script_runs(engine, jobhook, share):
    engine.import_image(host.rootfs(TESTER), "busybox")
    script = host.STAGE / "examples/slurm/job.sbatch"
    elsewhere = {"XDG_RUNTIME_DIR": "/run/user/on-the-login-node"}
    TESTER.run("sbatch", "--wait", "--output=output", script, cwd=share, timeout=PATIENCE * 3, env=elsewhere)
    assert "saw only" in host.read(share / "output") and "in slurm job" in host.read(share / "output")[-40:]
    assert sum(bool(task["container"]) for task in tasks(the_job(jobhook))) == 2


@pytest.fixture(params=["rootless", "no-manager"] if host.SYSTEMD else ["rootless"])
def own(request, engine_for):
    """podman for a user with a systemd manager, whose containers leave Slurm's cgroup, and for one with none."""
    return engine_for(f"podman crun filter {request.param}")


def batch(engine, script, *options):
    """Returns Slurm's id once the job has been submitted."""
    submit = ["sbatch", "--parsable", "--output=output", *options, f"--wrap={script}"]
    return engine.user.run(*submit, cwd=engine.share).stdout.strip()


def line(engine, script, keys=UNMARKED):
    return host.shell_line(engine.command(script, keys, flags=["--rm"]))


def text_of(jobhook, job):
    return " ".join(jobhook("report", job).stdout.split())


def test_the_script_and_its_container_have_one_budget(own, jobhook):
    # In two processes, so that the container's is the largest, and so the victim.
    script = "for i in 1 2; do hog 50 600 ready$i & until [ -e ready$i ]; do sleep 1; done; done; "
    # A victim is sure to be named only if it has lived half a second.
    script += line(own, "grows 200; exit 0")
    job = "slurm-" + batch(own, script, "--mem=270M")
    until_over()
    jobhook = jobhook.as_user(own.user)
    report = jobhook.ended(job)
    assert report["outcome"] == "out-of-memory" and report["allocation_peak"] > 100 * MIB
    assert [(kill["name"], kill["limit"]) for kill in report["oom_kills"]] == [("grows", 270 * MIB)]
    assert "try --mem=" in text_of(jobhook, job) and "job.memory" not in text_of(jobhook, job)


def test_named_jobs_in_one_allocation_have_one_budget(own, jobhook):
    batch(
        own,
        "".join(f"{line(own, 'hog 130 15; exit 0', {'job': job})} & " for job in "ab") + "wait",
        "--mem=270M",
    )
    until_over()
    jobhook = jobhook.as_user(own.user)
    assert "out-of-memory" in [jobhook.ended(job)["outcome"] for job in "ab"]


def test_the_first_rank_to_finish_ends_no_other(own, jobhook):
    rank = "touch up$SLURM_PROCID; until [ -e up0 -a -e up1 ]; do sleep 0.1; done; " \
        "mkdir first 2>&- || sleep 8; echo $SLURM_PROCID"
    srun = "srun", "--mem=400M", "-n2", PROGRAM, "run", "--check", "--quiet", "--", "sh", "-c", rank
    assert sorted(own.user.run(*srun, cwd=own.share, timeout=3 * PATIENCE).stdout.split()) == ["0", "1"]
    ranks = tasks(the_job(jobhook.as_user(own.user)))
    assert [(rank["exit_code"], rank["stopped_by"]) for rank in ranks] == [(0, None)] * 2


def test_steps_in_turn_make_one_report_that_an_array_task_s_name_finds(own, jobhook):
    steps = "; ".join(
        f"srun {line(own, script)}" for script in ("true", "sleep 1; hog 400 5; exit 0", "true")
    )
    array = batch(own, steps, "--mem=200M", "--array=1", "--job-name=sweep")
    until_over()
    jobhook = jobhook.as_user(own.user)
    report = jobhook.ended(f"slurm-{array}_1")
    assert (report["outcome"], [step["step"] for step in report["steps"]]) == (
        "out-of-memory",
        ["0", "1", "2"],
    )
    assert (report["launcher"]["name"], report["launcher"]["partition"]) == ("sweep", "main")
    assert len(jobhook.json("list")) == 1
    jobhook("check", f"slurm-{array}_1", status=3)


def test_scancel_is_recorded_and_the_next_job_runs(own, jobhook):
    first = batch(own, line(own, "touch ready; exec sleep 600"), "--mem=200M")
    wait_for((own.share / "ready").exists, "the container to start", 2 * PATIENCE)
    own.user.run("scancel", first)
    until_over()
    assert jobhook.as_user(own.user).ended(f"slurm-{first}")["outcome"] == "cancelled"
    batch(own, line(own, "echo works"), "--mem=200M")
    until_over()
    assert "works" in host.read(own.share / "output")


@pytest.mark.guest  # Slurm tells a job its end time from release 23.02 on.
def test_slurm_s_time_limit_is_a_timeout(own, jobhook):
    job = "slurm-" + batch(own, line(own, "exec sleep 600"), "--mem=200M", "--time=1")
    until_over()
    jobhook = jobhook.as_user(own.user)
    assert jobhook.ended(job)["outcome"] == "timeout" and "--time" in text_of(jobhook, job)
    jobhook("check", job, status=3)


def test_two_nodes_records_merge(jobhook):
    script = "jobhook run -- hog $((20 + SLURM_PROCID * 300)) 3; true"
    options = "--partition=both", "--nodes=2", "--mem=200M"
    # Whether srun fails over the kill depends on Slurm's release.
    OTHER.run("srun", *options, "sh", "-c", script, timeout=2 * PATIENCE, status=None)
    report = the_job(jobhook.as_user(OTHER))
    outcomes = {part["host"]: part["outcome"] for part in report["hosts"]}
    assert outcomes == {"guest": "completed", "second": "out-of-memory"}


def test_doctor_in_a_job_does_not_advise_a_manager(own):
    batch(own, "jobhook doctor", "--mem=300M")
    until_over()
    assert "cgroup" in host.read(own.share / "output") and "linger" not in host.read(own.share / "output")


def submit(share, script, *options):
    words = "sbatch", "--parsable", "--output=output", *options, f"--wrap={script}"
    return TESTER.run(*words, cwd=share).stdout.strip()


@pytest.mark.parametrize("plain", ["hog 350 1", "hog 600"])
def test_steps_that_were_not_seen_are_admitted_to(jobhook, share, plain):
    job = "slurm-" + submit(share, f"srun jobhook run -- hog 20 2; srun {plain}; true", "--mem=500M")
    until_over()
    assert jobhook.ended(job)["outcome"] == "unknown" and "--mem=" not in text_of(jobhook, job)
    assert "saw only" in jobhook("check", job, status=1).stdout


def test_a_check_does_not_pass_over_an_srun(jobhook, share):
    submit(share, "jobhook run --check -- sh -c 'srun hog 400; true'; echo status $?", "--mem=200M")
    until_over()
    assert "status 1" in host.read(share / "output") and "step from srun" in host.read(share / "output")


@pytest.mark.parametrize("user", [TESTER, OTHER], ids=["tester", "other"])
def test_scancel_of_a_command_is_a_cancellation(jobhook, spawn, share, user):
    words = "srun", "--mem=100M", PROGRAM, "run", "--", "sh", "-c", "touch ready; exec sleep 600"
    srun = spawn(*words, user=user, stderr=subprocess.DEVNULL)
    wait_for((share / "ready").exists, "the command", 2 * PATIENCE)
    user.run("scancel", "--me")
    srun.wait(PATIENCE)
    until_over()
    assert the_job(jobhook.as_user(user))["outcome"] == "cancelled"


def test_a_limit_above_slurm_s_is_slurm_s(jobhook):
    TESTER.run("srun", "--mem=300M", PROGRAM, "run", "--job=big", "--job-memory=8G", "--", "hog", "100", "1")
    assert jobhook.ended("big")["memory"]["limit"] == 300 * MIB
    assert "Slurm's --mem of 300 MiB" in text_of(jobhook, "big")


def test_a_job_that_was_never_seen_is_not_taken_for_another(jobhook):
    TESTER.run("srun", "--mem=100M", PROGRAM, "run", "--", "true")
    told = jobhook("report", the_job(jobhook)["job"] + "0", status=2).stderr
    assert "saw nothing" in told and "did you mean" not in told and "failed" not in told
