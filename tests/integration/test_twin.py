"""Real work gives the same status, output, files and engine state with jobhook as without."""

import fnmatch
import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, host, wait_for
from harness.api import FLAGS, IMAGE, Api, api_of
from harness.docker import Daemon
from harness.matrix import Way
from harness.twins import WORKS, Work

IN_CI = {"make", "parallel", "compose", "podman"}
DETECTED = {"GITLAB_CI": "true", "CI_JOB_ID": "7"}
ROOMY = "jobhook run --job twin --memory 6G --"
RULE = "jobhook run --"
# How many copies run at once, what each is run under, and what its rules are.
COMPOSITIONS = {
    "alone": (1, ROOMY, ""),
    "twice": (2, ROOMY, RULE),
    "nested": (1, f"{ROOMY} jobhook run --step middle --step-memory 5G -- {RULE}", RULE),
    "detected": (2, "jobhook run --", RULE),
}
LISTS = {
    "containers": ["ps", "--all", "--format={{.Names}} {{.State}}"],
    "networks": ["network", "ls", "--format={{.Name}}"],
    "volumes": ["volume", "ls", "--format={{.Name}}"],
}


@pytest.fixture
def way():
    return Way("host", "runc", "run", ROOT)


@pytest.fixture
def api(work, jobhook, share, cleanup):
    if work.engine == "podman":
        podman = api_of("private-root")
        # Two first starts at once race to make conmon's cgroup, and the loser prints a warning.
        podman.client("run", "--rm", *FLAGS.split(), IMAGE, "true")
        return podman
    if work.engine != "docker with a bridge":
        return work.engine and api_of("docker")
    daemon = Daemon(jobhook.job, share / "daemon.json", has_bridge=True)
    jobhook("install", "docker", "--file", daemon.file)
    cleanup.callback(daemon.stop)
    daemon.start()
    daemon.import_rootfs()
    daemon("import", "--change", 'CMD ["/bin/reaper"]', host.WORK / "docker-image.tar", "reaper")
    return Api(ROOT, str(daemon.run_dir / "docker.sock"), False)


def files_in(folder: Path, work: Work):
    found = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {
        name: (path.stat().st_mode, hashlib.sha256(path.read_bytes()).hexdigest())
        for name, path in found.items()
        if not any(fnmatch.fnmatch(name, pattern) for pattern in work.varying)
    }


def take_state(api: Api):
    """What the engine has, which is then removed. podman says how long ago a container exited."""
    lines = {kind: api.client(*words).stdout.lower().splitlines() for kind, words in LISTS.items()}
    state = {
        kind: sorted(line.split()[:2] for line in each if "ryuk" not in line) for kind, each in lines.items()
    }
    api.remove_all()
    for kind in "volume", "network":
        api.client(kind, "prune", "--force", *["--all"] * (kind == "volume" and not api.is_podman))
    return state


@pytest.fixture
def perform(work, api, share, spawn):
    if api:
        take_state(api)  # Other tests share the engine.

    def run(copies, prefix, env):
        env = env | (api.env if api else {}) | {"ROOTFS": str(host.rootfs(ROOT)), "DOCKER_BUILDKIT": "1"}
        env |= {"RYUK_CONTAINER_IMAGE": "reaper", "NODE_PATH": f"{host.STAGE}/node_modules"}
        folders = [share / f"copy{number}" for number in range(copies)]
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            work.project.write(ROOT.make_directory(folder), env=env)
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        script = f'cd "$0"; exec {prefix} bash -ec "$1"'
        started = [spawn("sh", "-c", script, each, work.project.script, env=env, **pipes) for each in folders]
        results = {}
        for folder, process in zip(folders, started):
            output, errors = process.communicate(timeout=8 * PATIENCE)

            found = {"status": process.returncode, "output": output, "errors": errors}
            found |= files_in(folder, work)
            results |= {f"{folder.name} {what}": value for what, value in found.items()}
        return results | (take_state(api) if api else {})

    return run


@pytest.mark.twin
@pytest.mark.parametrize("composition", COMPOSITIONS)
@pytest.mark.parametrize(
    "work",
    [pytest.param(WORKS[name], id=name, marks=[pytest.mark.sandbox_too] * (name in IN_CI)) for name in WORKS],
)
def test_work_ends_as_it_does_without_jobhook(jobhook, perform, work, composition):
    jobhook.configure(grace="10s", detect=["gitlab-ci"])
    copies, prefix, rule = COMPOSITIONS[composition]
    env = DETECTED if composition == "detected" else {}
    plain = perform(copies, "", env | {"RUN": ""})
    assert [plain[f"copy{number} status"] for number in range(copies)] == [work.status] * copies, plain
    # Rules that have no common parent are the hardest case.
    if composition == "detected" and work.has_rules:
        prefix = ""
    held = perform(copies, prefix, env | {"RUN": rule})
    pairs = {what: (plain.get(what), held.get(what)) for what in plain | held}
    assert not {what: pair for what, pair in pairs.items() if pair[0] != pair[1]}
    wait_for(lambda: {run["state"] for run in jobhook.json("list")} == {"ended"}, "the jobs to end")
    for job in {run["job"] for run in jobhook.json("list")}:
        jobhook("check", job, status=0)
