"""No client of Docker's gets past the budget or notices it, builds are held, and nothing is left."""

import json
import os
import resource
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from harness import MIB, PATIENCE, ROOT, TESTER, host, sudo, tasks, wait_for
from harness.api import FLAGS, IMAGE, Api, admit, api_of
from harness.docker import Daemon
from harness.engine import until
from harness.jobhook import PROGRAM
from harness.matrix import Way

RUN = f"run --rm {FLAGS} {IMAGE}"
IDLE = f"{FLAGS} {IMAGE} sh -c 'trap exit TERM; sleep 600 & wait'"
USUAL = Path("/run/docker.sock")
DOCKER_PY = f"""/usr/bin/python3 -c 'import docker
docker.from_env(version="auto").containers.run("{IMAGE}", "hog 600 600", network_mode="none")'"""
HOSTS_FILES = f"-v /usr:/usr -v /lib:/lib -v /lib64:/lib64 -v {host.STAGE}:{host.STAGE}"


@pytest.fixture
def way():
    return Way("host", "runc", "run", ROOT)


@pytest.fixture
def api(jobhook, cleanup):
    engine = api_of("docker")
    cleanup.callback(engine.remove_all)
    USUAL.symlink_to(engine.socket)
    cleanup.callback(USUAL.unlink)
    return engine


@pytest.fixture
def own_api(jobhook, share, cleanup):
    """A daemon for this test alone."""

    def start(**options):
        daemon = Daemon(jobhook.job, share / "daemon.json", **options)
        jobhook("install", "docker", "--file", daemon.file)
        cleanup.callback(daemon.stop)
        daemon.start()
        daemon.import_rootfs()
        return daemon, Api(ROOT, str(daemon.run_dir / "docker.sock"), False)

    return start


@pytest.fixture
def start(jobhook, share, spawn):
    def begin(api, script, *flags, job=None, **env):
        env |= api.env | {"DOCKER": shutil.which("docker", path=api.env["PATH"]), "DOCKER_BUILDKIT": "1"}
        command = api.command(script, "--job", job or jobhook.job, "--check", *flags)
        return spawn(*command, user=api.user, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    return begin


def finish(process, status=0):
    output = process.communicate(timeout=4 * PATIENCE)[0]
    assert process.returncode == status, output
    return output


@pytest.fixture
def testers(api, cleanup):
    admit(TESTER, api.socket, cleanup)
    sudo.allow(cleanup)
    return Api(TESTER, api.socket, False)


def containers(report):
    return [task for task in tasks(report) if task["container"]]


BYPASSES = [
    pytest.param(f"sudo $DOCKER {RUN} hog 600 600", marks=pytest.mark.ci, id="sudo"),
    pytest.param(f"env -i $DOCKER -H unix:///var/run/docker.sock {RUN} hog 600 600", id="host"),
    pytest.param(f"env -i {DOCKER_PY}", marks=pytest.mark.sandbox, id="docker-py"),
    pytest.param(
        f"docker run --rm -v /var/run/docker.sock:/run/d.sock {HOSTS_FILES} {FLAGS} {IMAGE} "
        f"$DOCKER -H unix:///run/d.sock {RUN} hog 600 600",
        id="socket",
    ),
    pytest.param(
        f"docker run --rm -v /:/host {FLAGS} {IMAGE} chroot /host $DOCKER {RUN} hog 600 600", id="root"
    ),
]


@pytest.mark.parametrize("script", BYPASSES)
def test_every_client_is_held_and_a_neighbour_is_left_alone(api, testers, start, jobhook, share, script):
    process = start(testers, f"touch ready; {until('go')}; {script} || true", "--sudo", "--memory=300M")
    wait_for((share / "ready").exists)
    api.client("run", "-d", "--name=neighbour", *FLAGS.split(), IMAGE, "hog", "320", "600")
    (share / "go").touch()
    finish(process, status=3)
    report = jobhook.report()
    assert [kill["name"] for kill in report["oom_kills"]] == ["hog"] and report["escaped"] == []
    wait_for(lambda: api.containers() == ["neighbour"], "the engine to see the others stop")


def test_sudo_docker_is_held_for_a_user_who_has_no_docker_without_it(api, start, jobhook, cleanup):
    sudo.allow(cleanup)
    script = f"docker ps 2>&1 | grep -q 'permission denied'; sudo $DOCKER run -d {IDLE}"
    finish(start(Api(TESTER, api.socket, False), script, "--sudo", "--remove"))
    assert len(containers(jobhook.report())) == 1 and api.containers("--all") == []


def test_clients_are_held_after_dockerd_has_restarted(own_api, start, jobhook, share):
    daemon, api = own_api()
    script = f"touch ready; {until('down')}; until docker ps; do :; done; docker {RUN} hog 600 600 || true"
    process = start(api, script, "--memory=300M")
    wait_for((share / "ready").exists)
    daemon.stop()
    (share / "down").touch()
    daemon.start()
    finish(process, status=3)


@pytest.mark.ci
def test_the_command_sees_the_same_socket_and_shares_every_other_mount(api, start, share, cleanup):
    folders = [Path("/run/from-job"), Path("/run/from-host"), share / "from-job"]
    for folder in folders:
        folder.mkdir()
        cleanup.callback(folder.rmdir)
        cleanup.callback(ROOT.run, "umount", folder, status=None)
    look = "env | grep DOCKER_HOST; stat -Lc '%A %U %G' /var/run/docker.sock"
    mounts = "; ".join(f"mount -t tmpfs job {folder}" for folder in folders[::2])
    before = USUAL.stat().st_ino
    process = start(
        api, f"{look}; {mounts}; touch ready; {until('go')}; mountpoint -q {folders[1]}", "--quiet"
    )
    wait_for((share / "ready").exists)
    ROOT.run("mount", "-t", "tmpfs", "host", folders[1])
    assert USUAL.stat().st_ino == before
    (share / "go").touch()
    assert finish(process) == ROOT.run("sh", "-c", look, env=api.env).stdout
    assert all(map(os.path.ismount, folders))


@pytest.mark.sandbox
def test_where_mounts_are_not_shared_the_environment_names_the_socket(api, jobhook):
    words = PROGRAM, "run", "--job", jobhook.job, "--", "sh", "-ec", f"echo $DOCKER_HOST; docker {RUN} true"
    assert "jobhook-socket" in ROOT.run("unshare", "--mount", *words, env=api.env).stdout
    assert len(containers(jobhook.report())) == 1


@pytest.mark.parametrize("client", ["sudo $DOCKER", "env -i $DOCKER", "docker -H unix:///run/docker.sock"])
def test_a_plain_user_s_client_that_passes_the_socket_by_fails_the_check(testers, start, client):
    told = finish(start(testers, f"sleep 2; {client} run -d {IDLE}"), status=1)
    assert "did not go through the job's socket" in told and "--sudo" in told


def test_a_neighbour_s_containers_fail_no_plain_user_s_check(api, testers, start, share):
    process = start(testers, f"docker events & {until('go')}; kill $!")
    for _ in range(3):
        api.client(*RUN.split(), "sleep", "0.5")
    (share / "go").touch()
    finish(process)


@pytest.mark.guest
@pytest.mark.parametrize("pause", [0, 3])
def test_a_service_from_systemd_run_fails_the_check(jobhook, pause):
    script = f"sleep {pause}; systemd-run --user --quiet --collect true"
    told = jobhook.as_user(TESTER)("run", "--check", "--", "sh", "-c", script, status=1).stderr
    assert "a service from systemd-run" in told


@pytest.mark.parametrize("flags", [[], ["--sudo"]])
def test_buildx_keeps_its_builders_in_and_after_a_job(testers, start, cleanup, flags):
    cleanup.callback(shutil.rmtree, TESTER.home / ".docker")
    chosen = "docker buildx ls | grep -o '^[a-z]*\\*'"

    def outside(script):
        return TESTER.run("sh", "-ec", script, env=testers.env).stdout

    outside("docker buildx create --name before --use; docker buildx create --name old")
    assert finish(start(testers, chosen, "--quiet", *flags)) == outside(chosen) == "before*\n"
    finish(start(testers, "docker buildx create --name made --use; docker buildx rm old", *flags))
    assert outside(chosen) == "made*\n" and "old" not in outside("docker buildx ls").split()
    assert f"unix://{testers.socket}\n" in outside("docker buildx inspect made")


@pytest.fixture
def address(api, start, share):
    """Where the command of a running job finds the engine."""
    process = start(api, f"echo /proc/$$/root{api.socket} > address; {until('done')}", "--memory=1G")
    yield wait_for(lambda: host.read(share / "address")).strip()
    (share / "done").touch()
    finish(process)


def exchange(path, *pieces):
    """Waits for an answer after each piece, and returns the status of each."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(PATIENCE)
        client.connect(path)
        return [client.sendall(piece) or client.recv(MIB).split()[1] for piece in pieces]


def test_the_socket_takes_what_dockerd_takes(api, address, jobhook):
    def create(name, more=b"", head=b""):
        body = b'{"Image": "rootfs", "Cmd": ["true"], "HostConfig": {"NetworkMode": "none"}%s}' % more
        start = b"POST /containers/create?name=%s HTTP/1.1\r\nHost: x\r\n" % name
        return (
            start + head + b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body),
            body,
        )

    for path, name in (api.socket, b"plain"), (address, b"held"):
        assert exchange(path, *create(name, head=b"Expect: 100-continue\r\n")) == [b"100", b"201"]
        for number, more in enumerate([b', "Env": ["A=\xe9", "B=\\udce9"]', b" " * 9 * MIB]):
            assert exchange(path, b"".join(create(name + b"%d" % number, more))) == [b"201"]
        assert exchange(path, b"GET /_ping?\xc3\xa9 HTTP/1.1\r\nHost: x\r\nA: \xff\r\n b\r\n\r\n") == [b"200"]
        assert exchange(path, b"POST /containers/%s/start HTTP/1.1\nHost: x\n\n" % name) == [b"204"]
    assert [task["name"] for task in containers(jobhook.report())] == ["held"]


def servers():
    return ROOT.run("pgrep", "-x", "jobhook-socket").stdout.split()


def test_a_thousand_idle_connections_take_little_memory(address, cleanup):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    clients = [socket.socket(socket.AF_UNIX) for _ in range(1000)]
    for client in clients:
        client.connect(address)
        client.sendall(b"GET /_ping HTTP/1.1\r\nHost: x\r\n\r\n")
        assert client.recv(MIB).startswith(b"HTTP/1.1 200")
    sizes = [host.read(f"/proc/{pid}/smaps_rollup").split("Pss:")[1].split()[0] for pid in servers()]
    for client in clients:
        client.close()
    assert sum(map(int, sizes)) * 1024 < 50 * MIB


def test_a_user_s_bytes_are_read_with_that_user_s_rights(testers, start, share):
    process = start(testers, f"docker events & {until('go')}; kill $!", "--sudo")

    def readers():
        listed = ROOT.run("ps", "-C", "jobhook-socket", "-o", "nlwp=,uid=,suid=", status=None).stdout
        return [line.split()[1:] for line in listed.splitlines() if line.split()[0] != "1"]

    assert wait_for(readers, "a thread to serve the client") == [["1000", "1000"]]
    (share / "go").touch()
    finish(process)


# dockerd serves HTTP/2 itself only from 29.2.
BRIDGE = """const http = require("http");
require("net").createServer((client) => client.once("readable", () => {
  const first = client.read();
  if (!first) return;
  client.unshift(first);
  if (first.toString().startsWith("PRI ")) return second.emit("connection", client);
  client.pipe(require("net").connect(process.argv[2])).pipe(client);
})).listen(process.argv[1]);
const second = require("http2").createServer((request, response) => request.pipe(http.request(
  { socketPath: process.argv[2], method: request.method, path: request.url },
  (answer) => answer.pipe(response.writeHead(answer.statusCode)))));
"""


@pytest.mark.sandbox
def test_work_that_is_asked_for_in_http_2_is_held_or_named(api, start, spawn, share):
    bridge = Api(ROOT, str(share / "engine"), False)
    spawn("node", "-e", BRIDGE, bridge.socket, api.socket)
    wait_for((share / "engine").exists)
    api.client("create", "--name=one", *FLAGS.split(), IMAGE, "hog", "600", "600")
    post = f"curl -sS --http2-prior-knowledge --unix-socket {bridge.socket} -X POST http://docker"
    finish(start(bridge, f"{post}/containers/one/start; docker wait one", "--memory=200M"), status=3)
    assert "asked for in HTTP/2" in finish(start(bridge, f"{post}/build"), status=1)


BUILDS = {
    "build": "docker build --progress=plain --network=none -t built .",
    "bake": "docker buildx bake --progress=plain",
    "compose": "docker compose --progress=plain build",
    "api": f"DOCKER_API_VERSION=1.41 {host.STAGE}/docker/bookworm/bin/docker build --network=none .",
}


def write_build(folder, *steps):
    folder.mkdir(exist_ok=True)
    lines = [f"FROM {IMAGE}", "ENV ftp_proxy=own", f"ENV UNIQUE={folder}"]
    (folder / "Dockerfile").write_text("\n".join(lines + [f"RUN --network=none {step}" for step in steps]))
    (folder / "compose.yaml").write_text(json.dumps({"name": "suite", "services": {"app": {"build": "."}}}))


@pytest.mark.parametrize(
    "how",
    [
        pytest.param("build", marks=pytest.mark.ci),
        "bake",
        "compose",
        pytest.param("api", marks=pytest.mark.sandbox),
    ],
)
def test_buildkit_s_steps_are_held_and_keep_their_cache(api, start, jobhook, share, how):
    unchanged = "[ $(env | grep -i proxy) = ftp_proxy=own ]"
    write_build(share, unchanged, "hog 1 0")
    finish(start(api, BUILDS[how], "--memory=400M"))
    assert [task["name"] for task in containers(jobhook.report())] == ["build-step"] * 2
    finish(start(api, BUILDS[how]))
    assert containers(jobhook.report()) == []
    write_build(share, unchanged, "hog 600 600")
    assert "lost" in finish(start(api, f"! {BUILDS[how]}", "--memory=400M"), status=3)
    (step,) = containers(jobhook.report())
    assert step["enforcement"] == {"memory": "kernel"} and "hog" in str(step["argv"])


def test_builds_at_once_each_stay_with_whoever_asked_for_them(api, start, jobhook, share, spawn):
    for name in "small", "large", "neighbour":
        write_build(share / name, "sleep 2", "hog 300 1")
    build = "cd {}; " + BUILDS["build"]
    small = start(api, build.format("small") + " || true", "--memory=200M")
    large = start(api, build.format("large"), "--memory=1G", job=jobhook.job + "-large")
    neighbour = spawn("sh", "-c", build.format("neighbour"), env=api.env | {"DOCKER_BUILDKIT": "1"})
    finish(small, status=3), finish(large)
    assert neighbour.wait(4 * PATIENCE) == 0
    assert [len(containers(jobhook.report(job))) for job in (jobhook.job, jobhook.job + "-large")] == [2, 2]


def test_a_build_that_can_t_be_held_escapes_only_if_it_runs_a_step(own_api, start, jobhook, share):
    daemon, api = own_api(holds_builds=False)
    write_build(share, "[ $(env | grep -i proxy) = ftp_proxy=own ]")
    assert "restart dockerd" in finish(start(api, BUILDS["build"], "--memory=2G"), status=1)
    assert "--memory" not in jobhook.text()
    finish(start(api, BUILDS["build"]))
    assert "Ignored: The job could not" in finish(
        start(api, BUILDS["build"] + " --no-cache", "--ignore=build")
    )
    assert "must be restarted" in ROOT.run(PROGRAM, "doctor", env=api.env, status=None).stdout.replace(
        "\n", " "
    )


def test_a_build_that_sets_both_arguments_keeps_them_and_has_escaped(api, start, share):
    write_build(share, "[ $all_proxy$FTP_PROXY = ab ]")
    finish(start(api, f"! {BUILDS['build']} --build-arg=FTP_PROXY=b"))
    script = f"{BUILDS['build']} --build-arg=all_proxy=a --build-arg=FTP_PROXY=b"
    assert "could not be told from" in finish(start(api, script), status=1)


def test_a_check_ignores_only_what_it_is_told_to_and_still_names_it(api, start, jobhook):
    api.client("run", "-d", "--name=service", *FLAGS.split(), IMAGE, "sleep", "600")
    killed = f"docker run --rm --memory=32m --memory-swap=32m {FLAGS} {IMAGE} hog 100 600"
    script = f"docker exec service true; ! {killed}; sleep 600 > /dev/null 2>&1 &"
    told = finish(start(api, script, "--ignore=exec", "--ignore", "Container_OOM, leftover"))
    assert told.count("Ignored: ") == 3
    for ignored, status in ("exec,leftover", 3), ("exec,container-oom", 3), ("container-oom,leftover", 1):
        jobhook("check", jobhook.job, "--ignore", ignored, status=status)
    finish(start(api, f"! docker {RUN} hog 600 600", "--memory=200M", "--ignore=container-oom"), status=3)


def test_one_line_writes_every_report_and_sets_it_against_a_baseline(jobhook, share):
    forms = {"json": ["--json"], "md": ["--markdown"], "HTML": ["--html"], "xml": ["--junit"], "txt": []}
    reports = [f"--report=out/r.{ending}" for ending in forms]
    run = "run", "--job", jobhook.job
    jobhook(*run, *reports, "--", "hog", 40, 1, cwd=share)
    for ending, flags in forms.items():
        assert (share / f"out/r.{ending}").read_text() == jobhook("report", jobhook.job, *flags).stdout
    jobhook(*run, "--baseline=out/r.json", "--", "hog", 40, 1, cwd=share)
    jobhook(*run, "--baseline=out/r.json", reports[0], "--", "hog", 120, 1, cwd=share, status=3)
    assert json.loads((share / "out/r.json").read_text()) == jobhook.report()


@pytest.mark.parametrize(
    "flag, cause",
    [(f"--memory={share}", "from 1% to 100%") for share in ("0%", "0.5%", "101%", "-5%", "%", "nan%")]
    + [
        ("--ignore=oom", "container-oom"),
        ("--report=r.pdf", ".html"),
        ("--report=/dev/null/r.md", "cannot write"),
    ]
    + [("--baseline=missing.json", "missing.json")],
)
def test_bad_input_is_refused_before_the_command_starts(jobhook, share, flag, cause):
    jobhook.refused(jobhook("run", flag, "--", "touch", "ran", cwd=share, status=125), cause)
    assert not (share / "ran").exists()


def test_a_share_is_of_the_host_or_of_what_encloses_the_job(jobhook):
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    inner = "jobhook run --memory=90% -- jobhook run --job inner --memory '50 %' -- true"
    jobhook("run", "--job", jobhook.job, "--memory=90%", "--", "sh", "-c", inner)
    limit = jobhook.report()["memory"]["limit"]
    assert limit <= 0.9 * total and abs(jobhook.report("inner")["memory"]["limit"] - limit / 2) <= MIB


def listed(api, kind, field):
    return sorted(api.client(kind, "ls", "--format={{." + field + "}}").stdout.split())


@pytest.mark.sandbox
@pytest.mark.parametrize("name", ["docker", "podman-root"])
def test_remove_takes_the_nameless_volumes_and_the_networks_that_the_job_made(own_api, start, cleanup, name):
    api = own_api(has_bridge=True)[1] if name == "docker" else api_of(name)
    cleanup.callback(api.client, "volume", "rm", "named")
    cleanup.callback(api.client, "network", "rm", "before")
    api.client("network", "create", "before")
    networks, volumes = listed(api, "network", "Name"), listed(api, "volume", "Name")
    script = f"""docker network create made; docker network create before || true
        for flag in --rm '' ; do docker run -d $flag -v /nameless -v named:/named {IDLE}; done"""
    finish(start(api, script, "--remove"))
    assert (api.containers("--all"), listed(api, "network", "Name")) == ([], networks)
    assert listed(api, "volume", "Name") == sorted([*volumes, "named"])


@pytest.mark.sandbox
@pytest.mark.parametrize("is_used", [False, True])
def test_a_reaper_goes_with_the_job_unless_others_are_using_it(own_api, start, share, cleanup, is_used):
    daemon, api = own_api(has_bridge=True)
    cleanup.callback(api.remove_all)
    script = f"""docker run -d --name reaper -l org.testcontainers.ryuk=true {IMAGE} nc -ll -p 8080 -e cat
        touch ready; {until('go')}"""
    process = start(api, script, "--remove")
    wait_for((share / "ready").exists)
    address = daemon(
        "inspect", "--format={{.NetworkSettings.Networks.bridge.IPAddress}}", "reaper"
    ).stdout.strip()
    other = cleanup.enter_context(socket.socket())
    wait_for(lambda: not is_used or other.connect_ex((address, 8080)) == 0, "the reaper to listen")
    (share / "go").touch()
    finish(process)
    assert api.containers("--all") == api.containers() == ["reaper"] * is_used


def test_wait_outlasts_the_clean_up_of_a_run_that_was_killed(api, testers, start, jobhook, share):
    script = f"for i in 1 2 3 4; do docker run -d {IDLE}; done; touch ready; exec sleep 600"
    process = start(testers, script, "--sudo", "--remove")
    wait_for((share / "ready").exists, "the containers", 4 * PATIENCE)
    process.kill()
    wait_for(lambda: jobhook.events("job_end"), "the job to end")
    jobhook.as_user(TESTER)("wait", jobhook.job)
    assert api.containers("--all") == []


def test_remove_takes_the_containers_of_a_classic_build_that_failed(api, start, share):
    (share / "Dockerfile").write_text(f"FROM {IMAGE}\nRUN false\n")
    finish(start(api, "! DOCKER_BUILDKIT=0 docker build --network=none .", "--remove"))
    assert api.containers("--all") == []


def test_a_kill_is_no_reason_to_raise_a_limit_that_has_been_raised_since(jobhook):
    jobhook("create", jobhook.job, "--memory=50M")
    jobhook("run", "--job", jobhook.job, "--", "hog", 100, 1, status=137)
    assert "needs more than 50 MiB" in jobhook.text()
    jobhook("update", jobhook.job, "--memory=1G")
    jobhook("end", jobhook.job)
    assert "needs more" not in jobhook.text()
