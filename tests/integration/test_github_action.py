"""The action's steps, run as a hosted runner's user would: in the docker group, and with sudo."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import MIB, PATIENCE, ROOT, TESTER, containerd, guides, host, sudo, wait_for
from harness.api import FLAGS, IMAGE, podman_with_image
from harness.docker import image_archive

pytestmark = pytest.mark.guest
ACTION = host.STAGE / "action"


@pytest.fixture
def runner(jobhook, share, cleanup):
    """Returns the command and the environment of the action's first step."""
    sudo.allow(cleanup)

    def step(**given):
        action = yaml.safe_load((ACTION / "action.yml").read_text())
        inputs = {name: about["default"] for name, about in action["inputs"].items()}
        inputs |= {"job": jobhook.job} | given
        env = {f"INPUT_{name.upper()}": value for name, value in inputs.items()}
        env |= {f"GITHUB_{name.upper()}": str(share / name) for name in ("state", "path", "output")}
        env |= {"GITHUB_STEP_SUMMARY": str(share / "summary"), "RUNNER_TEMP": str(share)}
        return ["node", ACTION / action["runs"]["main"]], env

    return step


def saved_state(share):
    lines = host.read(share / "state").splitlines()
    return {"STATE_" + line.split("=")[0]: line.split("=")[1] for line in lines}


@pytest.fixture
def dockerd(jobhook, cleanup):
    """A docker.service that knows nothing of jobhook yet. A host can have only one containerd."""
    jobhook.configure(runtime="runc")
    host.WORK.mkdir(exist_ok=True)
    settings = Path("/etc/docker/daemon.json")
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(
        '{"iptables": false, "ip6tables": false, "bridge": "none", "storage-driver": "vfs"}\n'
    )
    cleanup.callback(settings.unlink)
    ROOT.run("usermod", "--append", "--groups=docker", "tester")
    cleanup.callback(ROOT.run, "gpasswd", "--delete", "tester", "docker")
    cleanup.callback(Path("/run/docker.sock").unlink, missing_ok=True)
    containerd.start_daemon()
    unit = Path("/run/systemd/system/docker.service")
    start = f"dockerd --containerd {containerd.SOCKET}"
    unit.write_text(f"[Service]\nType=notify\nExecStart={start}\nExecReload=sh -c 'kill -HUP $MAINPID'\n")
    cleanup.callback(unit.unlink)
    cleanup.callback(shutil.rmtree, "/etc/systemd/system/docker.service.d", ignore_errors=True)
    ROOT.run("systemctl", "daemon-reload")
    cleanup.callback(ROOT.run, "systemctl", "stop", "docker")
    ROOT.run("systemctl", "start", "docker", timeout=3 * PATIENCE)
    ROOT.run("docker", "import", "--change", "ENV PATH=/bin", image_archive(), IMAGE)


def as_runner(command):
    return [
        "setpriv",
        "--reuid=tester",
        "--regid=tester",
        "--init-groups",
        "env",
        "HOME=/home/tester",
        *command,
    ]


def package(share):
    """A .deb of one file, to show that it gets installed. The packages' own tests install the real one."""
    (share / "deb/DEBIAN").mkdir(parents=True)
    control = "Package: marker\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    (share / "deb/DEBIAN/control").write_text(control)
    ROOT.run("dpkg-deb", "--build", share / "deb", share / "given.deb")
    return "given.deb"


@pytest.mark.parametrize("file", ["github-actions.yml", "github-actions-job.yml"])
def test_the_example_workflows_give_only_inputs_that_the_action_has(file):
    (job,) = yaml.safe_load((host.STAGE / "examples/ci" / file).read_text())["jobs"].values()
    (step,) = (step for step in job["steps"] if step.get("uses") == "./jobhook")
    assert step["with"].keys() <= yaml.safe_load((ACTION / "action.yml").read_text())["inputs"].keys()


def test_with_docker_it_installs_sets_up_holds_and_reports(runner, dockerd, jobhook, share):
    script = 'test "$(id -un) $KEPT" = "tester kept"\n'
    script += f"printf 'FROM {IMAGE}\\nRUN true' | docker build --network=none -\n"
    script += f"docker run --rm --name db {FLAGS} {IMAGE} hog 400 600 || true"
    command, env = runner(package=package(share), run=script, memory="280M", options="--remove\n--pids 500")
    ROOT.run(*as_runner(command), env=env | {"KEPT": "kept"}, cwd=share, status=3, timeout=4 * PATIENCE)
    ROOT.run("dpkg", "--purge", "marker")
    assert "out of memory" in host.read(share / "summary") and "db" in host.read(share / "summary")
    report = jobhook.as_user(TESTER).report()
    assert report["limits"]["pids"] == 500 and report["escaped"] == [] and "build-step" in json.dumps(report)


@pytest.mark.ci
def test_a_script_runs_from_a_file_and_no_other_run_s_report_is_published(runner, jobhook, share):
    jobhook.expect_error("plenty")
    command, env = runner(engine="None", run="test -f $0\ncat\n#" + "x" * 100_000, baseline="none.json")
    assert "no baseline" in TESTER.run(*command, env=env, cwd=share, input="").stdout
    assert "completed" in host.read(share / "summary")
    (share / "summary").unlink()
    TESTER.run(*command, env=env | saved_state(share), cwd=share)
    TESTER.run(*command, env=env | {"INPUT_MEMORY": "plenty"}, cwd=share, status=125)
    assert not (share / "summary").exists()


def test_later_steps_share_the_job_and_the_last_act_ends_it(runner, dockerd, jobhook, share, spawn):
    command, env = runner(memory="330M", options="--remove")
    ROOT.run(*as_runner(command), env=env, cwd=share, timeout=4 * PATIENCE)

    def step(name, script):
        (share / name).write_text(script)
        path = f"{host.read(share / 'path').strip()}:{host.PATH}"
        return spawn(*as_runner(["jobhook-step", share / name]), env={"PATH": path, "GITHUB_ACTION": name})

    service = f"docker run -d --name db -v {share}:/share {FLAGS} {IMAGE} hog 200 600 /share/held"
    assert step("services", f"{service}; until [ -e held ]; do sleep 1; done").wait(4 * PATIENCE) == 0
    step("tests", "hog 150 5").wait(4 * PATIENCE)
    stubborn = step("stubborn", "trap '' TERM; touch ready; sleep 600")
    wait_for((share / "ready").exists, "the last step", 2 * PATIENCE)
    jobhook.configure(grace="10m")
    ROOT.run(*as_runner(command), env=env | saved_state(share), cwd=share, status=3, timeout=2 * PATIENCE)
    assert stubborn.wait(PATIENCE) == 137 and ROOT.run("docker", "ps", "-aq").stdout == ""
    report = jobhook.as_user(TESTER).report()
    assert [step["step"] for step in report["steps"]] == ["services", "tests", "stubborn"]
    assert report["memory"]["limit"] == 330 * MIB and "out of memory" in host.read(share / "summary")


def test_growth_is_in_the_summary_of_a_whole_job(runner, jobhook, share):
    jobhook.as_user(TESTER)("run", "--report=base.json", "--", "hog", 20, 1, cwd=share)
    command, env = runner(engine="none", baseline="base.json")
    TESTER.run(*command, env=env, cwd=share)
    TESTER.run(
        f"{host.read(share / 'path').strip()}/jobhook-step", "-c", "hog 120 1", env={"GITHUB_ACTION": "a"}
    )
    assert "::error" in TESTER.run(*command, env=env | saved_state(share), cwd=share, status=3).stdout
    assert "grew from" in host.read(share / "summary")


MAKEFILE = f"""integration:
\ttest "$$PYTHONPATH" = src && sudo docker run --rm {FLAGS} {IMAGE} true
api browser:
\ttest "$$PYTHONPATH" = src && docker compose --project-name $@ exec -T db true
"""


@pytest.mark.newer
@pytest.mark.parametrize("flavour", ["sudo", "sudo-rs"])
@pytest.mark.parametrize("file, runs", [("github-actions.yml", 1), ("github-actions-job.yml", 2)])
def test_the_example_workflows_under_act(runner, dockerd, jobhook, share, cleanup, flavour, file, runs):
    sudo.use(flavour, cleanup)
    if runs > 1:
        jobhook.expect_error("is already running")  # The second leg then takes another name.
    cleanup.callback(ROOT.run, "dpkg", "--purge", "marker")
    shutil.copytree(ACTION, share / "jobhook")
    (share / package(share)).rename(share / "jobhook.deb")
    (share / "Makefile").write_text(MAKEFILE)
    service = {"image": IMAGE, "network_mode": "none", "command": ["sleep", "600"]}
    service["security_opt"] = ["seccomp=unconfined"]
    (share / "compose.yaml").write_text(json.dumps({"services": {"db": service}}))
    (share / "upload").mkdir()
    upload = {"using": "composite", "steps": [{"run": "grep -q completed jobhook.html", "shell": "bash"}]}
    (share / "upload/action.yml").write_text(json.dumps({"runs": upload}))
    act = [
        "act",
        "--workflows",
        host.STAGE / "examples/ci" / file,
        "--env=PYTHONPATH=src",
        "--no-cache-server",
    ]
    act += [f"--platform=ubuntu-{release}=-self-hosted" for release in ("latest", "24.04")]
    act += [f"--local-repository=actions/upload-artifact@v4={share}/upload", "--action-offline-mode"]
    act += ["--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"]
    told = ROOT.run(*as_runner(act), cwd=share, timeout=10 * PATIENCE, stderr=subprocess.STDOUT).stdout
    listed = jobhook.as_user(TESTER).json("list")
    assert [run["outcome"] for run in listed] == ["completed"] * runs, told
    assert told.count("Job succeeded") == runs and ROOT.run("docker", "ps", "-aq").stdout == ""


@pytest.mark.parametrize("name", ["docker", "Podman"])
def test_a_cancelled_step_leaves_nothing_and_still_reports(runner, request, share, spawn, name):
    request.getfixturevalue("dockerd") if name == "docker" else podman_with_image(TESTER)
    script = f"grep SigIgn /proc/self/status > ignored; docker run -d {FLAGS} {IMAGE} sleep 600;"
    script += "touch ready; exec sleep 600"
    command, env = runner(engine=name, run=script, options="--remove")
    step = spawn(*as_runner(command), env=env) if name == "docker" else spawn(*command, user=TESTER, env=env)
    wait_for(lambda: (share / "ready").exists() or step.poll() is not None, "the container", 3 * PATIENCE)
    step.terminate()
    assert step.wait(PATIENCE) == 143
    assert "cancelled" in host.read(share / "summary")
    assert (ROOT if name == "docker" else TESTER).run(name.lower(), "ps", "-aq").stdout == ""
    assert int(host.read(share / "ignored").split()[1], 16) & 0b110 == 0


def test_the_guide_to_docker_and_compose(runner, dockerd, jobhook, share):
    ROOT.run("docker", "tag", IMAGE, "busybox")
    guides.follow("docker.md", ROOT, share, prefix=[*as_runner([]), "USER=tester"])
    report = jobhook.as_user(TESTER).report("ci")
    assert report["steps"][1]["step"] == "db"
    assert report["outcome"] == "completed"
    assert ROOT.run("docker", "ps", "-aq").stdout == ""
