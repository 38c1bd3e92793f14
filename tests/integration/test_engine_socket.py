"""Containers that a daemon starts for a command are in the command's job."""

import json
import shutil
import socket
import struct
from pathlib import Path

import pytest
from harness import MIB, PATIENCE, ROOT, TESTER, V2, host, tasks, wait_for
from harness.api import FLAGS, IMAGE, Api, admit, api_of, write_pod
from harness.docker import Daemon, programs
from harness.engine import until
from harness.jobhook import PROGRAM
from harness.matrix import Way

DOCKER = ["docker", pytest.param("docker-20", marks=pytest.mark.sandbox)]
PODMAN = [
    pytest.param(name, marks=[pytest.mark.conda_too])
    for name in ("podman-root", "podman-rootless", "private-root", "private-rootless")
]
each_api = pytest.mark.parametrize("name", DOCKER + PODMAN)
two_apis = pytest.mark.parametrize("name", ["docker", PODMAN[3]])
RUN = f"docker run {FLAGS}"
# It ends at SIGTERM, so no test waits out the grace time.
IDLE = f"{IMAGE} sh -c 'trap exit TERM; sleep 600 & wait'"


@pytest.fixture
def name():
    return "docker"


@pytest.fixture
def way(name):
    return Way("host", "runc", "run", TESTER if name.endswith("rootless") else ROOT)


@pytest.fixture
def api(name, jobhook, cleanup):
    engine = api_of(name)
    cleanup.callback(engine.remove_all)
    return engine


@pytest.fixture
def run(api, jobhook, share):
    def start(script, *options, user=None, env=None, **more):
        command = api.command(script, "--job", jobhook.job, *options)
        environment = api.env | (env or {})
        return (user or api.user).run(*command, env=environment, cwd=share, timeout=3 * PATIENCE, **more)

    return start


def containers(report):
    return {task["name"]: task for task in tasks(report) if task["container"]}


def write_compose(share, **services):
    common = {"image": IMAGE, "network_mode": "none", "security_opt": ["seccomp=unconfined"]}
    named = {name: common | {"container_name": name} | service for name, service in services.items()}
    (share / "compose.yaml").write_text(json.dumps({"name": "suite", "services": named}))


@each_api
def test_compose_is_held_to_the_budget_and_nothing_outlives_it(api, run, jobhook, share):
    hog = {"command": ["sh", "-c", f"hog 200 600 /tmp/ready & {until('/tmp/ready -a -e /proc/$!')}; sleep 2"]}
    write_compose(share, db={"command": ["hog", "200", "600"]}, test=hog | {"depends_on": ["db"]})
    result = run("docker compose up -d; docker wait test", "--memory=300M", "--check", status=3)
    report = jobhook.report()
    assert {kill["limit_level"] for kill in report["oom_kills"]} == {"job"} and report["escaped"] == []
    db = containers(report)["db"]
    assert IMAGE in db["image"] and db["argv"] == ["hog", "200", "600"]
    assert "Container " in result.stderr and "db (rootfs" in jobhook("report", jobhook.job).stdout
    wait_for(lambda: api.containers() == [], "the engine to see them stop")


@pytest.mark.ci
def test_a_container_from_the_docker_client_joins_the_job(run, jobhook):
    run(f"{RUN} --rm --name one {IMAGE} hog 200 600 || true", "--memory=128M", "--check", status=3)
    assert containers(jobhook.report())["one"]["enforcement"] == {"memory": "kernel"}


@two_apis
def test_a_passing_test_is_completed_whatever_became_of_its_containers(run, jobhook):
    stubborn = f"{IMAGE} sleep 600"
    script = f"""{RUN} -d --name stopped {stubborn}; docker stop -t0 stopped
        {RUN} -d --name removed {stubborn}; docker rm -f removed
        ! {RUN} --rm {IMAGE} false
        {RUN} -d --name left {IDLE}"""
    run(script, "--check")
    report = jobhook.report()
    assert (report["outcome"], len(containers(report))) == ("completed", 4)
    assert "::error" not in jobhook.text("--github") and "<failure" not in jobhook.text("--junit")


@two_apis
def test_a_container_is_called_by_its_name_and_its_kill_is_told_once(run, jobhook):
    script = f"{RUN} --rm --name shop-db {IMAGE} sh -c 'sleep 0.5; hog 200 600' || true"
    assert "jobhook: Container shop-db (" in run(script, "--memory=150M").stderr
    assert "</b> shop-db</span>" in jobhook.text("--html")
    told = run(script, "--memory=150M", "--check", status=3).stderr
    assert told.count(" lost ") == 1 and "See `jobhook report" in told


@each_api
def test_streams_and_uploads_pass_unchanged(run, jobhook, share):
    (share / "blob").write_bytes(bytes(range(256)) * 20_000)
    script = f"""
        docker events --format '{{{{.Action}}}}' > events & events=$!
        {RUN} -d --name one {IDLE}
        {RUN} --rm -i {IMAGE} cat < blob | cmp - blob
        docker cp blob one:/tmp/blob
        docker exec -i one cmp - /tmp/blob < blob
        docker cp one:/tmp/blob back; cmp blob back
        {RUN} --name two {IMAGE} sh -c 'env; exit 7' > env || echo "status $?"
        docker logs two | cmp - env
        until grep -q start events; do sleep 0.1; done; kill $events
    """
    assert "status 7" in run(script, "--check").stdout
    assert "jobhook" not in (share / "env").read_text().lower()
    assert len(containers(jobhook.report())) == 3


@two_apis
def test_labels_count_as_annotations(api, run, jobhook):
    labels = "--label io.jobhook.step=db --label IO.jobhook.step.memory=48M"
    wrong = f"{RUN} --label io.jobhook.step.memroy=1G {IMAGE} true"
    result = run(f"{RUN} --rm {labels} {IMAGE} hog 100 600 || true; ! {wrong}")
    assert [(kill["step"], kill["limit_level"]) for kill in jobhook.report()["oom_kills"]] == [("db", "step")]
    assert "did you mean" in result.stderr
    wait_for(lambda: api.containers("--all") == [], "the refused container never to be made")


@two_apis
def test_a_second_run_starts_the_first_ones_containers_and_removes_only_its_own(api, run, jobhook, share):
    write_compose(share, db={"command": ["sh", "-c", "trap exit TERM; sleep 600 & wait"]})
    run("docker compose up -d", "--check")
    first = containers(jobhook.report())["db"]["container"]
    wait_for(lambda: api.containers() == [], "the engine to see it stop")
    run(f"docker compose up -d; docker create {FLAGS} {IMAGE} true", "--check", "--remove")
    assert containers(jobhook.report())["db"]["container"] == first and len(jobhook.runs()) == 2
    assert api.containers("--all") == ["db"]


@two_apis
def test_a_run_that_is_killed_takes_its_containers_and_its_socket_along(api, jobhook, share, spawn):
    script = f"{RUN} -d --restart=always {IDLE}; echo $DOCKER_HOST > address; sleep 600"
    front = spawn(*api.command(script, "--job", jobhook.job, "--remove"), env=api.env)
    path = Path(wait_for(lambda: host.read(share / "address"), timeout=3 * PATIENCE).strip()[7:])
    is_own = api.user != ROOT  # Root's stands at the engine's address, and only for the command.
    assert not is_own or (path.stat().st_mode & 0o777, path.stat().st_uid) == (0o600, api.user.uid)
    jobhook.expect_error("can't restart")
    front.kill()
    wait_for(lambda: api.containers("--all") == [], "the container to go")
    assert path.exists() != is_own


def test_a_container_that_was_running_before_is_left_alone(api, run, jobhook):
    api.client("run", "-d", *FLAGS.split(), "--name=service", IMAGE, "sleep", "600")
    run("docker start service; docker logs service", "--check", "--remove")
    assert "command in container service" in run("docker exec service true", "--check", status=1).stderr
    assert api.containers() == ["service"]
    run("docker restart --time=0 service", "--check", "--remove")
    assert api.containers("--all") == ["service"]


def test_a_nested_run_gives_its_containers_its_own_steps_limit(run, jobhook):
    run(f"jobhook run --step-memory 64M -- {RUN} --rm {IMAGE} hog 100 600 || true")
    report = jobhook.report()
    assert [kill["limit"] for kill in report["oom_kills"]] == [64 * MIB] and report["escaped"] == []


@pytest.mark.parametrize("name", PODMAN[:1] + PODMAN[3:])
def test_pods_that_are_made_through_the_socket_join_and_are_removed(api, run, jobhook, share):
    write_pod(share)
    # The infra container's image is built at its first use.
    api.client("pod", "create", "--network=none")
    api.remove_all()
    script = f"""
        podman pod create --name made --network=none; podman run -d --pod made --name one {IDLE}
        podman kube play --network=none pod.yaml
    """
    run(script, "--check", "--remove", env={"CONTAINER_HOST": f"unix://{api.socket}"})
    assert {"one", "played-app"} < containers(jobhook.report()).keys()
    assert len(containers(jobhook.report())) == 4 and api.client("pod", "ps", "-q").stdout == ""


BUILD = "docker build --no-cache --force-rm --network=none ."


@each_api
def test_a_build_counts_against_the_budget_or_is_recorded_as_escaped(run, jobhook, share, name):
    (share / "Dockerfile").write_text(f"FROM {IMAGE}\nRUN hog 300 1\n")
    is_held = name != "podman-rootless" or V2
    run(f"{BUILD} || true", "--memory=200M", "--check", status=3 if is_held else 1)
    report = jobhook.report()
    assert [escape["what"] for escape in report["escaped"]] == ["an image build"] * (not is_held)
    assert bool(report["oom_kills"]) == is_held


@pytest.fixture
def testers(api, cleanup):
    admit(TESTER, api.socket, cleanup)
    return Api(TESTER, api.socket, False)


@pytest.mark.parametrize(
    "flags", ["", "--annotation io.jobhook.job=$JOBHOOK_JOB"], ids=["plain", "annotated"]
)
def test_without_sudo_roots_containers_are_stopped_and_fail_the_check(api, testers, run, jobhook, flags):
    result = run(f"{RUN} -d {flags} --name db {IDLE}", "--memory=1G", "--check", user=TESTER, status=1)
    assert "outside the budget" in result.stderr and "`jobhook run --sudo`" in result.stderr
    assert api.containers() == []
    assert len(jobhook.as_user(TESTER).report()["escaped"]) == 1
    assert "job.memory" not in jobhook.as_user(TESTER)("report", jobhook.job).stdout


def test_a_container_that_names_the_job_past_the_socket_fails_the_check(testers, run):
    script = f"{RUN} --rm --name db --annotation io.jobhook.job=$JOBHOOK_JOB {IMAGE} true"
    result = run(script, "--engine-socket=off", "--check", user=TESTER, status=1)
    assert "could not hold container db" in result.stderr


def test_run_as_holds_roots_containers_for_a_command_of_the_users(testers, run, jobhook):
    script = f"id -u; echo $HOME $USER $KEPT; {RUN} --rm {IMAGE} hog 200 600 || true"
    result = run(script, "--run-as=tester", "--memory=128M", "--check", env={"KEPT": "kept"}, status=3)
    assert result.stdout == "1000\n/home/tester tester kept\n"
    assert jobhook.as_user(TESTER).report() == jobhook.report()


def test_run_as_reaches_the_engine_as_the_user(jobhook, share, spawn):
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(str(share / "engine"))
        (share / "engine").chmod(0o666)
        engine.listen()
        engine.settimeout(PATIENCE)
        env = {"PATH": programs("trixie"), "DOCKER_HOST": f"unix://{share}/engine"}
        front = spawn(PROGRAM, "run", "--run-as=tester", "--", "docker", "ps", env=env)
        with engine.accept()[0] as peer:
            _, uid, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    assert uid == TESTER.uid and front.wait(PATIENCE) == 1


def test_run_as_gives_no_engine_to_a_user_who_had_none(api, run, jobhook):
    result = run("echo $DOCKER_HOST; docker ps", "--run-as=tester", status=1)
    assert result.stdout == f"unix://{api.socket}\n" and "permission denied" in result.stderr
    jobhook.refused(run("true", "--run-as=root", user=TESTER, status=125), "only root can")
    jobhook.refused(run("true", "--run-as=tester", "--engine-socket=podman", status=125), "root's podman")


@pytest.mark.sandbox
def test_a_daemon_without_jobhook_and_one_that_is_down(jobhook, share, cleanup):
    daemon = Daemon(jobhook.job, share / "daemon.json")
    daemon.file.write_text("{}")
    cleanup.callback(daemon.stop)
    daemon.start()
    daemon.import_rootfs()
    result = jobhook("run", "--check", "--", "sh", "-c", f"{RUN} -d {IDLE}", env=daemon.env, status=1)
    assert "does not call jobhook" in result.stderr and daemon("ps", "-q").stdout == ""

    daemon.stop()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(daemon.run_dir / "docker.sock"))
    direct = daemon("ps", status=1).stderr
    assert "Cannot connect" in direct
    assert direct in jobhook("run", "--", "docker", "ps", env=daemon.env, status=1).stderr


def test_only_a_local_socket_that_the_client_would_use_is_forwarded(api, testers, jobhook, share):
    script = "echo $DOCKER_HOST,$CONTAINER_HOST"

    def address(*options, **env):
        return jobhook.as_user(TESTER)("run", *options, "--", "sh", "-c", script, env=env)

    remote = address(DOCKER_HOST="ssh://me:hunter2@builder")
    assert (
        remote.stdout == "ssh://me:hunter2@builder,\n" and "ssh://me:***@builder is remote" in remote.stderr
    )
    assert address(DOCKER_HOST="unix:///missing").stdout == "unix:///missing,\n"
    given = api.env["DOCKER_HOST"]
    assert address("--engine-socket", "OFF", DOCKER_HOST=given).stdout == f"{given},\n"
    dockers, podmans = address(DOCKER_HOST=given, CONTAINER_HOST=given).stdout.strip().split(",")
    assert dockers == podmans != given

    config = {"DOCKER_CONFIG": str(share), "PATH": api.env["PATH"]}
    TESTER.run("docker", "context", "create", "mine", f"--docker=host={given}", env=config)
    TESTER.run("docker", "context", "use", "mine", env=config)
    assert "jobhook-socket" in address(**config).stdout


def test_a_bad_or_stalled_client_gets_its_cause_and_holds_up_no_other(api, jobhook, share, spawn, cleanup):
    script = f"echo /proc/$$/root${{DOCKER_HOST#unix://}} > address; {until('done')}"
    front = spawn(*api.command(script, "--job", jobhook.job), env=api.env)
    path = wait_for(lambda: host.read(share / "address")).strip()

    def send(data):
        client = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        client.settimeout(PATIENCE)
        client.connect(path)
        client.sendall(data)
        return client

    def answer(data):
        with send(data) as client:
            return client.makefile("rb").read().decode()

    def create(body):
        return b"POST /containers/create HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (
            len(body),
            body,
        )

    stalled = [send(b"GET /_pi"), send(create(b"{}")[:-1])]
    for request, status, cause in [
        (b"\x16\x03\x01 hello\r\n\r\n", 400, "malformed HTTP"),
        (b"GET / HTTP/1.1\r\nX: " + b"x" * 2 * MIB, 431, "over 1 MiB"),
        (create(b'{"Labels": {"io.jobhook.stpe": ""}}'), 400, "did you mean"),
    ]:
        assert (text := answer(request)).startswith(f"HTTP/1.1 {status} ") and cause in text

    # A refused upgrade leaves the connection in use, so what follows must still be seen.
    attach = b"POST /exec/none/start HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"
    wrong = create(b'{"Labels": {"io.jobhook.x": ""}}')
    replies = answer(b"HEAD /_ping HTTP/1.1\r\nHost: x\r\n\r\n" + attach + wrong)
    assert replies.count("HTTP/1.1 ") == 3 and "unknown annotation" in replies
    for client in stalled:
        client.close()
    (share / "done").touch()
    assert front.wait(PATIENCE) == 0


def test_the_compose_example_passes(api, run, jobhook, share):
    shutil.copy(host.STAGE / "examples/compose/compose.yaml", share)
    run("docker compose up --exit-code-from test", "--memory=300M", "--check", "--remove")
    assert {step["step"]: step["memory"]["limit"] for step in jobhook.report()["steps"]}["db"] == 100 * MIB


@pytest.mark.soak
@pytest.mark.parametrize("mebibytes, status", [(20, 0), (200, 3)])
def test_testcontainers_for_node_is_held_and_its_reaper_is_stopped(
    jobhook, share, cleanup, mebibytes, status
):
    daemon = Daemon(jobhook.job, share / "daemon.json", has_bridge=True)
    jobhook("install", "docker", "--file", daemon.file)
    cleanup.callback(daemon.stop)
    daemon.start()
    daemon.import_rootfs()
    daemon("import", "--change", 'CMD ["/bin/reaper"]', host.WORK / "docker-image.tar", "reaper")
    env = daemon.env | {
        "IMAGE": IMAGE,
        "RYUK_CONTAINER_IMAGE": "reaper",
        "NODE_PATH": f"{host.STAGE}/node_modules",
    }
    suite = ["node", host.STAGE / "integration/testcontainers/suite.js", mebibytes]
    command = [PROGRAM, "run", "--job", jobhook.job, "--memory=400M", "--check", "--", *suite]
    result = ROOT.run(*command, env=env, status=status, timeout=4 * PATIENCE)
    assert result.stdout.startswith("db\ncache\n") and "200 OK" in result.stdout
    assert len(containers(jobhook.report())) == 2
    assert jobhook.report()["outcome"] == ("out-of-memory" if status else "completed")
    wait_for(
        lambda: daemon("ps", "-q", "--filter=status=running").stdout == "", "the engine to see them stop"
    )


@pytest.mark.parametrize("harm", ["STOP", "KILL"])
@pytest.mark.parametrize("then", [f"{RUN} -d {IDLE}", "true"])
def test_a_server_that_is_stopped_or_killed_is_recovered(api, run, jobhook, harm, then):
    run(f"{RUN} -d {IDLE}; pkill -{harm} -x jobhook-socket; {then}", "--remove", "--check")
    assert len(containers(jobhook.report())) == 1 + (then != "true")
    assert api.containers("--all") == []


@pytest.mark.parametrize("harm", ["STOP", "KILL"])
def test_a_server_is_recovered_after_its_command_has_exited(api, run, jobhook, harm):
    jobhook("create", jobhook.job)
    run(f"{RUN} -d {IDLE}", "--remove")
    api.user.run("pkill", f"-{harm}", "-x", "jobhook-socket")
    jobhook("end", jobhook.job)
    assert api.containers("--all") == []


def test_the_next_command_cleans_up_for_a_server_that_died_with_run(api, run, jobhook):
    run(f"{RUN} -d {IDLE}; pkill -STOP -x jobhook; pkill -KILL -x 'jobhook(-socket)?'", "--remove", status=-9)
    wait_for(lambda: not host.watchers())
    assert len(api.containers("--all")) == 1
    jobhook("list")
    wait_for(lambda: api.containers("--all") == [])
