"""`install` and `uninstall`, judged by what the real engines then do."""

import json
import shutil
from pathlib import Path

import pytest
from harness import host, ways
from harness.jobhook import PROGRAM, WRAPPER, only_task
from harness.podman import containers_conf

pytestmark = pytest.mark.sandbox


def hooks_at_start(engine):
    """The arguments of the hooks that podman gives the runtime for a container with no job."""
    task = engine.start(keys={"job": None})
    hooks = json.loads(Path(engine.inspect(task, "OCIConfigPath")).read_text()).get("hooks", {})
    task.remove()
    return sorted(" ".join(hook["args"]) for stage in hooks.values() for hook in stage)


@pytest.mark.main
@ways("podman crun filter")
def test_podman_keeps_its_other_hooks_through_install_and_uninstall(engine, jobhook, share, cleanup):
    settings = containers_conf(engine.user)
    before = settings.read_text()
    cleanup.callback(jobhook, "install", "podman")
    cleanup.callback(settings.write_text, before)
    theirs = engine.user.make_directory(share / "hooks.d")
    hook = {"path": "/bin/true", "args": ["theirs"]}
    definition = {"version": "1.0.0", "hook": hook, "when": {"always": True}, "stages": ["prestart"]}
    (theirs / "theirs.json").write_text(json.dumps(definition))
    settings.write_text(edited := f'{before}hooks_dir = ["{theirs}"]\n')
    podman = ["podman", "--file", f"{settings}.d/zz-jobhook.conf"] if host.CONDA else ["podman"]

    jobhook("install", *podman)
    assert "already installed" in jobhook("install", *podman).stdout
    assert hooks_at_start(engine) == ["jobhook prestart", "theirs"]
    jobhook("uninstall", *podman)
    assert "not installed" in jobhook("uninstall", *podman).stdout
    assert hooks_at_start(engine) == ["theirs"]
    assert settings.read_text() == edited


@ways("podman crun filter rootless")
def test_hooks_run_once_when_both_root_and_the_user_installed(engine, jobhook, cleanup):
    cleanup.callback(jobhook, "install", "podman")
    host.ROOT.run(PROGRAM, "install", "podman", umask=0o077)
    jobhook("uninstall", "podman")
    assert hooks_at_start(engine) == ["jobhook prestart"]
    jobhook("install", "podman", "--records", engine.user.records)
    assert hooks_at_start(engine) == [f"jobhook prestart --records {engine.user.records}"]
    engine.run("true")
    assert only_task(jobhook.ended())["task"] == 0


@pytest.mark.parametrize("name, stages", [("podman", ["poststop", "precreate", "prestart"]), ("cri-o", ["poststop", "prestart"])])
def test_only_podmans_hooks_directory_gets_precreate(jobhook, share, name, stages):
    (share / "theirs.json").touch()
    jobhook("install", name, "--hooks-dir", share)
    assert sorted(path.stem for path in share.iterdir()) == [*(f"jobhook-{stage}" for stage in stages), "theirs"]
    jobhook("uninstall", name, "--hooks-dir", share)
    assert [path.name for path in share.iterdir()] == ["theirs.json"]


@pytest.mark.parametrize("start", ["containerd config default", "echo version = 2"])
def test_containerd_reads_the_change_and_uninstall_restores_every_byte(jobhook, share, start):
    jobhook.configure(runtime="runc")
    file = share / "config.toml"
    file.write_text(before := host.ROOT.run(*start.split()).stdout)
    assert f'BinaryName = "{WRAPPER}"' in jobhook("install", "containerd", "--file", file, "--dry-run").stdout
    assert file.read_text() == before
    jobhook("install", "containerd", "--file", file)
    in_force = host.ROOT.run("containerd", "--config", file, "config", "dump").stdout
    runc = in_force.partition(".runtimes.runc]")[2].partition("untrusted_workload_runtime")[0]
    for line in (f'BinaryName = "{WRAPPER}"', 'pod_annotations = ["io.jobhook.*"]', '"io.containerd.runc.v2"'):
        assert line in runc
    jobhook("uninstall", "containerd", "--file", file)
    assert file.read_text() == before


def test_install_does_not_switch_the_engines_runtime(jobhook, share):
    jobhook.configure(runtime="crun")
    told = jobhook("install", "docker", "--file", share / "daemon.json", status=2).stderr
    assert '"runtime": "runc"' in told
    assert list(share.iterdir()) == []


@pytest.mark.parametrize("name", ["podman", "containerd", "docker", "cri-o"])
def test_a_malformed_file_is_refused_by_name_and_left_alone(jobhook, share, name):
    file = share / "engine.conf"
    file.write_text("[broken\n")
    named = share / "engine.conf.d/jobhook.conf" if name in ("podman", "cri-o") else file
    assert f"{file} is not valid" in jobhook("install", name, "--file", named, status=2).stderr
    assert list(share.iterdir()) == [file]
    assert file.read_text() == "[broken\n"


def test_a_user_who_may_not_write_is_told_so(jobhook, share):
    jobhook.configure(runtime="runc")
    (share / "closed").mkdir()
    result = jobhook.as_user(host.TESTER)("install", "docker", "--file", share / "closed/daemon.json", status=1)
    assert "Permission denied; nothing was changed" in result.stderr


def test_root_is_warned_of_a_program_that_other_users_cannot_run(share):
    (share / "private").mkdir(mode=0o700)
    arguments = ["install", "podman", "--file", share / "containers.conf.d/jobhook.conf", "--dry-run"]
    assert "Other users can't run" in host.ROOT.run(shutil.copy(PROGRAM, share / "private"), *arguments).stdout
    assert "Other users can't run" not in host.ROOT.run(PROGRAM, *arguments).stdout
