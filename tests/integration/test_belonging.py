"""Who belongs to what, when commands and containers share a name, a scheduler's job or an engine."""

import json
import subprocess

import pytest
from harness import MIB, PATIENCE, ROOT, TESTER, alive, host, tasks, wait_for, ways
from harness.api import FLAGS, IMAGE, api_of
from harness.engine import until
from harness.jobhook import PROGRAM
from harness.matrix import Way

DETECTED = {"GITLAB_CI": "true", "CI_JOB_ID": "7"}
IDLE = "trap exit TERM; sleep 600 & wait"


@pytest.fixture
def begin(spawn, share):
    """Starts a `run` that waits for the file NAME, and then runs a script."""

    def start(name, *flags, first=":", then=":", **options):
        script = f"{first}; echo $JOBHOOK_RUN > {name}.run; {until(name)}; {then}"
        process = spawn(PROGRAM, "run", *flags, "--", "sh", "-c", script, stderr=subprocess.PIPE, **options)
        process.run = wait_for(lambda: host.read(share / f"{name}.run").strip(), f"{name} to start")
        process.finish = lambda: ((share / name).touch(), process.wait(PATIENCE))[1]
        return process

    return start


@pytest.mark.ci
@ways("host")
def test_two_unrelated_runs_of_one_name_have_a_budget_and_a_record_each(jobhook, begin):
    flags = "--job", jobhook.job, "--memory=100M", "--check"
    fills = {leg: f"hog 60 600 {leg}.full & {until(leg + '.full')}" for leg in "ab"}
    legs = [begin(leg, *flags, first=fill, then="kill $!") for leg, fill in fills.items()]
    assert [leg.finish() for leg in legs] == [0, 0]
    assert {run["run"]: run["outcome"] for run in jobhook.runs()} == {leg.run: "completed" for leg in legs}


@ways("host")
def test_a_command_that_can_t_tell_which_run_is_meant_asks(jobhook, begin):
    job = jobhook.job
    first = begin("a", "--job", job)
    second = begin("b", "--job", job)
    for words in "end,wait,kill,ps,report,update --memory=1G,segment list,check --run=latest".split(","):
        told = jobhook(*words.split(), job, status=2).stderr
        assert first.run in told and second.run in told and "--run" in told, words
    assert "--run" in jobhook("run", "--job", job, "--step=s", "--", "true", status=125).stderr
    jobhook("run", "--job", job, "--run", second.run, "--step=s", "--", "true")
    assert "has no run" in jobhook("end", job, "--run=nosuch", status=2).stderr
    third = begin("c", "--job", job)
    jobhook("end", job, "--run", second.run)
    assert second.wait(PATIENCE) == 143 and f"--run {second.run}" in second.stderr.read()
    assert len(tasks(jobhook.json("report", job, "--run", second.run))) == 2
    assert (first.finish(), third.finish()) == (0, 0)


@ways("host")
def test_beneath_one_of_several_runs_a_command_means_that_one(jobhook, begin, share):
    first = begin("a", "--job", jobhook.job, then="jobhook report --json $JOBHOOK_JOB > own.json")
    second = begin("b", "--job", jobhook.job)
    assert (first.finish(), second.finish()) == (0, 0)
    assert json.loads((share / "own.json").read_text())["run"] == first.run


@pytest.mark.ci
@ways("host")
@pytest.mark.parametrize("how", ["detected", "by step"])
def test_owners_never_end_one_another_and_each_is_checked_alone(jobhook, begin, how):
    jobhook.configure(detect=["gitlab-ci"])

    def rule(name, **options):
        flags = ["--job", jobhook.job, "--step", name] * (how == "by step")
        return begin(name, *flags, "--step-memory=48M", "--check", env=DETECTED, **options)

    first, greedy, last = rule("first"), rule("greedy", then="hog 200 600; exit 0"), rule("last")
    assert first.run == greedy.run == last.run
    assert greedy.finish() == 3 and " lost " in greedy.stderr.read()
    for healthy in first, last:
        assert healthy.finish() == 0 and " lost " not in healthy.stderr.read()
    (run,) = jobhook.json("list")
    assert run["outcome"] == "out-of-memory"


@ways("host")
def test_a_cancelled_owner_is_no_service_of_one_that_has_finished(jobhook, begin):
    ranks = [begin(name, "--job", jobhook.job, "--step=ranks") for name in "ab"]
    assert ranks[0].finish() == 0
    ranks[1].terminate()
    assert jobhook.ended()["outcome"] == "cancelled"


@ways("host")
def test_many_owners_that_come_and_go_all_finish(jobhook, way):
    jobhook.configure(detect=["gitlab-ci"])
    count = 12 if host.EMULATED else 80
    script = f"seq {count} | xargs -P4 -I@ jobhook run --check --quiet -- sh -c 'sleep 0.0$((@ % 7)); echo @'"
    result = way.user.run("sh", "-c", script, env=DETECTED, timeout=3 * PATIENCE)
    assert (len(result.stdout.split()), result.stderr) == (count, "")


@ways("podman filter")
def test_a_container_of_the_scheduler_s_job_outlives_a_command_and_takes_its_dependents_along(
    engine, jobhook, begin, share
):
    jobhook.configure(detect=["gitlab-ci"])
    beneath = engine.command(IDLE, {"job": None}, flags=["-d", "--pidfile", share / "beneath.pid"])
    command = begin("a", env=DETECTED, first=host.shell_line(beneath))
    beside = engine.command(until("leave"), {"job": None}, flags=["-d"])
    engine.user.run("sh", "-c", '"$@"; exit $?', "sh", *beside, env=DETECTED)
    assert command.finish() == 0
    assert alive(int(host.read(share / "beneath.pid")))
    engine.signal("leave")
    report = jobhook.ended(jobhook.json("list")[0]["job"])
    assert [task["stopped_by"] for task in tasks(report)] == [None, "owner", None]


@ways("podman filter")
def test_a_container_that_began_the_job_outlives_a_command_that_joins_it(engine, jobhook):
    db = engine.start()
    for _ in range(2):
        jobhook("run", "--job", jobhook.job, "--", "true")
    assert alive(db.pid) and len(tasks(jobhook.report())) == 3


@pytest.mark.ci
@ways("podman filter")
def test_a_step_s_limits_bind_the_containers_beneath_its_command(engine, jobhook):
    starts = [
        host.shell_line(engine.command("exec hog 80 600", {"job": None}, flags=["-d"])) for _ in range(3)
    ]
    killed = "until jobhook report $JOBHOOK_JOB | grep -q ' lost '; do sleep 0.2; done"
    flags = "--job", jobhook.job, "--step=align", "--step-memory=200M"
    jobhook("run", *flags, "--", "sh", "-c", "; ".join([*starts, killed]), timeout=3 * PATIENCE)
    report = jobhook.report()
    assert [(step["step"], len(step["tasks"])) for step in report["steps"]] == [("align", 4)]
    assert {kill["limit_level"] for kill in report["oom_kills"]} == {"step"}


@ways("podman filter")
def test_a_step_s_time_stops_its_containers_once_and_first(engine, jobhook, share):
    jobhook.configure(grace="20s")
    jobhook("create", jobhook.job)
    script = "trap 'echo TERM >> got; sleep 1; exit' TERM; sleep 600 & wait"
    flags = "--job", jobhook.job, "--step=align", f"--step-time={20 if host.EMULATED else 3}s"
    result = jobhook("run", *flags, "--", *engine.command(script, {"job": None}), status=None)
    assert result.returncode != 0 and (share / "got").read_text() == "TERM\n"
    assert [task["stopped_by"] for task in tasks(jobhook.report())] == ["timeout"] * 2
    jobhook("end", jobhook.job)


@ways("host")
def test_a_task_that_asks_for_other_limits_gets_a_step_of_its_own(jobhook):
    inner = PROGRAM, "run", "--step-memory=32M", "--", "true"
    jobhook("run", "--job", jobhook.job, "--step=outer", "--step-memory=64M", "--", *inner)
    assert [step["memory"]["limit"] for step in jobhook.report()["steps"]] == [64 * MIB, 32 * MIB]


@ways("podman filter")
def test_a_container_started_after_run_was_killed_does_not_outlive_the_job(engine, jobhook, begin, share):
    jobhook.configure(grace="60s")
    jobhook.expect_error("has ended")
    late = host.shell_line(engine.command(IDLE, {"job": None}, flags=["-d"]))
    (share / "handler").write_text(f"{late}; touch tried")
    command = begin("a", "--job", jobhook.job, first="trap 'sh handler; exit' TERM")
    command.kill()
    jobhook.ended()
    assert (share / "tried").exists() and engine("ps", "-q").stdout == ""


class TestEngines:
    """The engine's own client, through the job's socket or, with podman, directly."""

    @pytest.fixture(params=["docker", "podman-root", "podman-rootless", "private-root", "private-rootless"])
    def name(self, request):
        return request.param

    @pytest.fixture
    def way(self, name):
        return Way("host", "runc", "run", TESTER if name.endswith("rootless") else ROOT)

    @pytest.fixture
    def api(self, name, jobhook, cleanup):
        engine = api_of(name)
        cleanup.callback(engine.remove_all)
        return engine

    @pytest.fixture
    def run(self, api, jobhook):
        def start(script, *flags, status=0):
            script = script.replace("CLIENT", "docker" if api.socket else "podman")
            words = PROGRAM, "run", "--job", jobhook.job, "--check", *flags, "--", "sh", "-ec", script
            return api.user.run(*words, env=api.env, timeout=3 * PATIENCE, status=status)

        return start

    pytestmark = pytest.mark.conda_too

    def test_a_stopped_container_stays_down_until_someone_starts_it(self, api, run, jobhook):
        jobhook.expect_error("was ended|has ended")
        told = run(f"CLIENT run -d --restart=always --name db {FLAGS} {IMAGE} sh -c '{IDLE}'").stderr
        assert "Container db (" in told and "was stopped" in told
        wait_for(lambda: api.containers() == [], "the engine to see it stop")
        api.user.run("sleep", "2")
        assert api.containers() == []
        api.client("start", "db")
        assert api.containers() == ["db"] and [each["state"] for each in jobhook.runs()] == ["ended"]

    @pytest.mark.parametrize("script", ["CLIENT restart proxy", "CLIENT stop proxy; CLIENT start proxy"])
    def test_a_service_from_before_the_job_stays_outside(self, api, run, jobhook, script):
        api.client("run", "-d", "--name=proxy", *FLAGS.split(), IMAGE, "sh", "-c", IDLE)
        run(f"{script}; sleep 1; {script}; sleep 1", "--remove")
        assert api.containers() == ["proxy"] and len(tasks(jobhook.report())) == 1
        if api.is_podman:
            assert alive(int(api.client("inspect", "--format={{.State.ConmonPid}}", "proxy").stdout))

    def test_remove_takes_only_what_the_job_made(self, api, run, jobhook):
        api.client("run", "--name=ran", *FLAGS.split(), IMAGE, "true")
        api.client("create", "--name=made", *FLAGS.split(), IMAGE, "true")
        new = f"CLIENT run --name=new {FLAGS} {IMAGE} true"
        run(f"CLIENT start -a ran; CLIENT start -a made; {new}", "--remove")
        assert api.containers("--all") == ["made", "ran"] and len(tasks(jobhook.report())) == 4

    def test_remove_takes_nothing_of_another_command_s(self, api, run):
        make = f"CLIENT run --name=NAME {FLAGS} {IMAGE} true"
        tidy = "jobhook run --remove -- " + make.replace("NAME", "own")
        run("; ".join([make.replace("NAME", "before"), tidy, make.replace("NAME", "after")]))
        wait_for(lambda: api.containers("--all") == ["after", "before"], "one container to be removed")

    def test_a_container_that_is_slow_to_stop_gets_one_signal(self, api, jobhook, spawn):
        jobhook.configure(grace="12s")
        slow = "trap 'echo TERM' TERM; sleep 600 & echo ready; wait; sleep 8; echo saved"
        client = "docker" if api.socket else "podman", "run", *FLAGS.split(), IMAGE, "sh", "-c", slow
        words = PROGRAM, "run", "--job", jobhook.job, "--", *client
        process = spawn(*words, env=api.env, stdout=subprocess.PIPE)
        assert process.stdout.readline() == "ready\n"
        jobhook("end", jobhook.job)
        assert process.stdout.read().split() == ["TERM", "saved"]

    def test_a_command_in_another_s_container_is_named_as_that(self, api, run):
        api.client("run", "-d", "--name=dev", *FLAGS.split(), IMAGE, "sh", "-c", IDLE)
        noticed = "until jobhook report --json $JOBHOOK_JOB | grep -q 'a command in'; do sleep 0.2; done"
        script = f"CLIENT exec dev sh -c '{until('/go')}' & {noticed}; CLIENT exec dev touch /go; wait"
        assert "a command in container dev" in run(script, status=1).stderr
