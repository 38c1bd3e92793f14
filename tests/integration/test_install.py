"""`install` and `uninstall`, judged by what the real engines then do."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
from harness import host, ways
from harness.doctor import OVERRIDE, follow
from harness.jobhook import PROGRAM, WRAPPER, only_task
from harness.podman import containers_conf

# The tiers whose podman is 4.8 or later.
NEWER = ["guest", "conda"]


def hooks_at_start(engine):
    """The arguments of the hooks that podman gives the runtime for a container with no job."""
    task = engine.start(keys={"job": None})
    hooks = json.loads(Path(engine.inspect(task, "OCIConfigPath")).read_text()).get("hooks", {})
    task.remove()
    return sorted(" ".join(hook["args"]) for stage in hooks.values() for hook in stage)


def their_hooks(user, share):
    """The line of containers.conf that names a directory with another program's hook."""
    theirs = user.make_directory(share / "hooks.d")
    # crun fails the start if a hook exits before its input is written.
    hook = {"path": "/bin/cat", "args": ["theirs"]}
    definition = {"version": "1.0.0", "hook": hook, "when": {"always": True}, "stages": ["prestart"]}
    (theirs / "theirs.json").write_text(json.dumps(definition))
    return f'hooks_dir = ["{theirs}"]\n'


@pytest.mark.main
@ways("podman crun filter")
def test_podman_keeps_its_other_hooks_through_install_and_uninstall(engine, jobhook, share, cleanup):
    settings = containers_conf(engine.user)
    before = settings.read_text()
    cleanup.callback(jobhook, "install", "podman")
    cleanup.callback(settings.write_text, before)
    settings.write_text(edited := before + their_hooks(engine.user, share))
    # Root's install would go on serving the user.
    cleanup.callback(host.ROOT.run, PROGRAM, "install", "podman")
    host.ROOT.run(PROGRAM, "uninstall", "podman")
    podman = ["podman", "--file", f"{settings}.d/zz-jobhook.conf"] if host.CONDA else ["podman"]

    jobhook("install", *podman)
    assert "already installed" in jobhook("install", *podman).stdout
    assert hooks_at_start(engine) == ["jobhook prestart", "theirs"]
    jobhook("uninstall", *podman)
    assert "not installed" in jobhook("uninstall", *podman).stdout
    assert hooks_at_start(engine) == ["theirs"]
    assert settings.read_text() == edited


@pytest.mark.parametrize("tier", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in NEWER])
@ways("podman crun filter root")
def test_a_podman_that_can_append_keeps_hooks_that_are_set_later(engine, jobhook, share, cleanup, tier):
    settings = containers_conf(engine.user)
    cleanup.callback(jobhook, "install", "podman")
    cleanup.callback(settings.write_text, before := settings.read_text())
    jobhook("install", "podman", "--file", f"{settings}.d/zz-jobhook.conf")
    settings.write_text(before + their_hooks(engine.user, share))
    assert hooks_at_start(engine) == ["jobhook prestart", "theirs"]


@pytest.mark.conda
@ways("podman crun filter rootless")
def test_hooks_that_the_site_sets_for_rootless_users_keep_running(engine, jobhook, share, cleanup):
    cleanup.callback(jobhook, "install", "podman")
    jobhook("uninstall", "podman")
    site = containers_conf(host.ROOT).with_name("containers.rootless.conf")
    cleanup.callback(site.unlink)
    site.write_text("[engine]\n" + their_hooks(engine.user, share))
    assert hooks_at_start(engine) == ["theirs"]
    jobhook("install", "podman")
    assert hooks_at_start(engine) == ["jobhook prestart", "theirs"]
    # The system's older podman reads the same drop-in.
    assert "jobhook/hooks.d" in engine.user.run("/usr/bin/podman", "--help").stdout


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


@pytest.mark.parametrize(
    "name, stages", [("podman", ["poststop", "precreate", "prestart"]), ("cri-o", ["poststop", "prestart"])]
)
def test_only_podmans_hooks_directory_gets_precreate(jobhook, share, name, stages):
    (share / "theirs.json").touch()
    jobhook("install", name, "--hooks-dir", share)
    ours = [f"jobhook-{stage}" for stage in stages]
    assert sorted(path.stem for path in share.iterdir()) == [*ours, "theirs"]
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
    in_force = host.ROOT.run("containerd", "--config", file, "config", "dump").stdout.replace("'", '"')
    runc = in_force.partition(".runtimes.runc]")[2].partition("untrusted_workload_runtime")[0]
    assert f'BinaryName = "{WRAPPER}"' in runc
    assert 'pod_annotations = ["io.jobhook.*"]' in runc
    assert '"io.containerd.runc.v2"' in runc
    jobhook("uninstall", "containerd", "--file", file)
    assert file.read_text() == before


@pytest.mark.newer
@pytest.mark.parametrize("version", [2, 3])
def test_a_drop_in_takes_effect_under_containerd_2(jobhook, share, version):
    jobhook.configure(runtime="runc")
    main, drop_in = share / "config.toml", share / "config-v3.toml.d/jobhook.toml"
    main.write_text(f'version = {version}\nimports = ["{drop_in.parent}/*.toml"]\n')
    jobhook("install", "containerd", "--file", drop_in)
    in_force = tomllib.loads(host.ROOT.run("containerd", "--config", main, "config", "dump").stdout)
    runc = in_force["plugins"]["io.containerd.cri.v1.runtime"]["containerd"]["runtimes"]["runc"]
    assert (runc["options"]["BinaryName"], runc["pod_annotations"]) == (WRAPPER, ["io.jobhook.*"])
    jobhook("uninstall", "containerd", "--file", drop_in)
    assert not drop_in.exists()


def test_containerd_s_version_4_installs_and_uninstalls(jobhook, share):
    jobhook.configure(runtime="runc")
    (file := share / "config.toml").write_text(before := "version = 4\n")
    jobhook("install", "containerd", "--file", file)
    cri = tomllib.loads(file.read_text())["plugins"]["io.containerd.cri.v1.runtime"]
    assert cri["containerd"]["runtimes"]["runc"]["options"]["BinaryName"] == WRAPPER
    jobhook("uninstall", "containerd", "--file", file)
    assert file.read_text() == before


def test_an_import_that_overrides_the_change_is_named_with_a_remedy_that_works(jobhook, share):
    jobhook.configure(runtime="runc")
    (file := share / "config.toml").write_text(before := f'version = 2\nimports = ["{share}/*.d.toml"]\n')
    (imported := share / "cri.d.toml").write_text(OVERRIDE)
    told = jobhook("install", "containerd", "--file", file, status=2).stderr
    assert f"{file} imports {imported}" in told
    assert file.read_text() == before
    follow(told, host.ROOT)
    assert WRAPPER in host.ROOT.run("containerd", "--config", file, "config", "dump").stdout
    assert f"--file {imported}" in jobhook("uninstall", "containerd", "--file", file).stdout


@pytest.mark.parametrize("culprit", ["config.toml", "imported.toml"])
def test_the_file_that_disables_cri_is_named(jobhook, share, culprit):
    jobhook.configure(runtime="runc")
    texts = {"config.toml": 'version = 2\nimports = ["imported.toml"]\n', "imported.toml": "version = 2\n"}
    texts[culprit] += 'disabled_plugins = ["io.containerd.grpc.v1.cri"]\n'
    for name, text in texts.items():
        (share / name).write_text(text)
    told = jobhook("install", "containerd", "--file", share / "config.toml", status=2).stderr
    assert f"{share / culprit} disables CRI" in told
    assert {path.name: path.read_text() for path in share.iterdir()} == texts


def test_the_remedy_for_version_1_names_only_commands_that_this_containerd_has(jobhook, share):
    (file := share / "config.toml").write_text('root = "/var/lib/containerd"\n')
    told = jobhook("install", "containerd", "--file", file, status=2).stderr
    commands = re.findall(r"`(containerd .*?)`", told)
    assert commands
    for command in commands:
        assert "version = " in host.ROOT.run(*command.split()).stdout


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
    file = share / "closed/daemon.json"
    result = jobhook.as_user(host.TESTER)("install", "docker", "--file", file, status=1)
    assert "Permission denied; nothing was changed" in result.stderr


def test_root_is_warned_of_a_program_that_other_users_cannot_run(share):
    (share / "private").mkdir(mode=0o700)
    arguments = ["install", "podman", "--file", share / "containers.conf.d/jobhook.conf", "--dry-run"]
    private = shutil.copy(PROGRAM, share / "private")
    assert "Other users can't run" in host.ROOT.run(private, *arguments).stdout
    assert "Other users can't run" not in host.ROOT.run(PROGRAM, *arguments).stdout
