"""What `doctor` says of the engines. Each finding is caused, and then cured by its own remedy."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, host, podman, remains, wait_for, ways
from harness.docker import Daemon, programs
from harness.doctor import OVERRIDE, examine, follow
from harness.engine import until
from harness.host import TESTER
from harness.jobhook import PROGRAM, WRAPPER

CONTAINERD = Path("/etc/containerd/config.toml")
DOCKER = Path("/etc/docker/daemon.json")


@pytest.fixture
def untouched(jobhook, cleanup):
    """No engine is set up, whatever earlier tests did. With nothing allowed, images are no concern."""
    jobhook.configure(allow=[], runtime="runc")
    for user in (ROOT, TESTER):
        podman.set_up(user)
    paths = [Path("/etc", name) for name in ("containerd", "docker", "crio", "containers/oci")]
    paths.append(Path("/etc/systemd/system/docker.service.d"))
    for top in (Path("/etc"), TESTER.home / ".config", *([Path(host.CONDA, "etc")] if host.CONDA else [])):
        paths += [top / "containers/containers.conf.d", top / "containers/jobhook"]
    for path in paths:
        aside = path.with_name(path.name + ".aside")
        if path.is_symlink() or path.exists():
            shutil.move(path, aside)
            cleanup.callback(shutil.move, aside, path)
        cleanup.callback(shutil.rmtree, path, ignore_errors=True)


def entry(found, engine):
    return found["engines"][engine]["entry"]


def assert_no_job_is_left(user):
    assert list(user.records.glob("uid_*/*")) == []
    remains.wait_until_none()


def put_program(directory, name, script):
    """Returns the start of a PATH on which a shell script is that program."""
    (directory / name).write_text(f"#!/bin/sh\n{script}\n")
    (directory / name).chmod(0o755)
    return f"{directory}:"


@pytest.fixture
def dockerd(untouched, jobhook, cleanup):
    """Starts a dockerd that reads the usual file."""

    def start(release="trixie"):
        daemon = Daemon(jobhook.job, DOCKER, release)
        if not DOCKER.exists():
            ROOT.make_directory(DOCKER.parent)
            DOCKER.write_text("{}")
        cleanup.callback(daemon.stop)
        daemon.start()
        return daemon

    return start


@pytest.mark.parametrize("user", [ROOT, TESTER], ids=lambda user: user.name)
def test_engines_of_which_none_is_set_up(untouched, user):
    follow(examine(user).only("not-set-up"), user)
    found = examine(ROOT, "--user", user.name)
    assert (found.ids, entry(found, "podman"), entry(found, "containerd")) == ([], "filter", "none")
    assert found.trial("podman").startswith("held")
    assert found["engines"]["containerd"]["trial"] is None


@pytest.mark.main
@ways("podman crun filter")
def test_a_real_container_proves_podman_and_leaves_nothing(engine, jobhook, way, share):
    jobhook.configure(allow=[], defaults={"job.on-oom": "kill-job", "job.swap": "1G"})
    moved = shutil.copytree(host.STAGE / "prefix", share / 'a, "b"', symlinks=True) / "bin/jobhook"
    temporary = engine.user.make_directory(share / "tmp")
    found = examine(engine.user, program=moved, env={"TMPDIR": str(temporary)})
    assert found.ids == ["no-user-bus"] * ("no-manager" in way)
    assert found.trial("podman").startswith("held: the kernel" if "kernel" in way else "held: jobhook")
    assert engine("ps", "--all", "--quiet").stdout == ""
    assert list(temporary.iterdir()) == []
    assert_no_job_is_left(engine.user)


def test_hooks_that_never_fire_are_shown_up_by_the_container(untouched, jobhook):
    jobhook("install", "podman")
    for file in Path("/etc/containers/jobhook/hooks.d").iterdir():
        file.write_text(json.dumps(json.loads(file.read_text()) | {"when": {"commands": ["^never$"]}}))
    assert "its limit was ignored" in examine(ROOT).only("container-failed")["problem"]


def test_a_container_that_cannot_start_leaves_no_job(untouched, jobhook, share):
    jobhook("install", "podman", "--records", share / "records")
    hook = {"version": "1.0.0", "hook": {"path": "/bin/false"}, "when": {"always": True}}
    Path("/etc/containers/jobhook/hooks.d/a.json").write_text(json.dumps(hook | {"stages": ["prestart"]}))
    found = examine(ROOT)
    assert "/bin/false" in found.only("container-failed")["problem"]
    assert found.trial("podman").startswith("failed")
    assert ROOT.run("podman", "ps", "--all", "--quiet").stdout == ""
    assert list(share.glob("records/uid_*/*")) == []
    assert_no_job_is_left(ROOT)


def test_dockerd_counts_as_set_up_once_it_has_read_its_file(dockerd, jobhook):
    daemon = dockerd()
    jobhook("install", "docker")
    assert "reload docker" in examine(ROOT, env=daemon.env).only("daemon-not-reloaded")["remedy"]
    daemon.reload()
    found = examine(ROOT, env=daemon.env)
    assert (found.ids, entry(found, "docker")) == ([], "wrapper")
    assert found.trial("docker").startswith("held: the kernel")
    assert daemon("ps", "--all", "--quiet").stdout + daemon("images", "--all", "--quiet").stdout == ""
    assert_no_job_is_left(ROOT)

    jobhook("uninstall", "docker")
    assert "a restart may end that" in examine(ROOT, env=daemon.env)["engines"]["docker"]["detail"]


def test_a_dockerd_that_is_closed_another_user_s_or_down_is_not_tried(dockerd, jobhook):
    jobhook("install", "docker")
    daemon = dockerd()

    def trial(user):
        found = examine(user, env=daemon.env)
        assert found.ids == []
        return found.trial("docker")

    assert trial(TESTER).startswith("not-run: dockerd is closed to this user")
    (daemon.run_dir / "docker.sock").chmod(0o666)
    assert trial(TESTER).startswith("not-run: its jobs belong to the user who runs dockerd")
    daemon.stop()
    assert trial(ROOT).startswith("not-run: dockerd does not answer")


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "daemon, client", [("bookworm", "bookworm"), ("bookworm", "trixie"), ("trixie", "bookworm")]
)
def test_a_docker_with_no_annotations(dockerd, jobhook, daemon, client):
    jobhook("install", "docker")
    env = dockerd(daemon).env | {"PATH": programs(client)}
    found = examine(ROOT, env=env)
    assert found.ids == [] and "only beneath `jobhook run`" in found["engines"]["docker"]["detail"]
    assert found.trial("docker").startswith("held")


def test_ctrl_c_during_the_trial_leaves_nothing_in_the_engine(dockerd, jobhook, share, spawn):
    jobhook("install", "docker")
    daemon = dockerd()
    real = shutil.which("docker", path=daemon.env["PATH"])
    script = f'if [ "$1" = run ]; then cd {share}; touch running; {until("go")}; fi; exec {real} "$@"'
    env = daemon.env | {"PATH": put_program(share, "docker", script) + daemon.env["PATH"]}
    # The tests run in the background, where SIGINT is ignored.
    command = ["env", "--default-signal=INT", PROGRAM, "doctor"]
    doctor = spawn(*command, env=env, start_new_session=True, stdout=subprocess.DEVNULL)
    wait_for((share / "running").exists, "the trial to begin", 4 * host.PATIENCE)
    os.killpg(doctor.pid, signal.SIGINT)
    (share / "go").touch()
    assert doctor.wait(2 * host.PATIENCE) == -signal.SIGINT
    assert daemon("ps", "--all", "--quiet").stdout + daemon("images", "--all", "--quiet").stdout == ""
    assert_no_job_is_left(ROOT)


def test_containerd_is_tried_and_must_have_been_restarted(untouched, jobhook, share, spawn):
    socket = Path("/run/containerd-doctor/containerd.sock")
    CONTAINERD.parent.mkdir()
    CONTAINERD.write_text(
        f'version = 2\nroot = "{share}/root"\nstate = "{socket.parent}"\ngrpc.address = "{socket}"\n'
        'disabled_plugins = ["io.containerd.internal.v1.opt"]\n'
    )

    def ctr(*words, **options):
        return ROOT.run("ctr", "--address", socket, *words, **options)

    def start():
        daemon = spawn("containerd", stderr=subprocess.DEVNULL)
        wait_for(lambda: socket.exists() and not ctr("version", status=None).returncode, "containerd")
        return daemon

    daemon = start()
    jobhook("install", "containerd")
    assert "restart containerd" in examine(ROOT).only("daemon-not-reloaded")["remedy"]
    daemon.terminate()
    daemon.wait(host.PATIENCE)
    start()
    found = examine(ROOT)
    assert (found.ids, found.trial("containerd")[:16]) == ([], "held: the kernel")
    assert "doctor" not in ctr("namespace", "ls", "--quiet").stdout
    assert_no_job_is_left(ROOT)
    assert examine(TESTER).trial("containerd").startswith("not-run: containerd is closed to this user")


def test_a_hooks_directory_that_podman_does_not_read(untouched, jobhook):
    jobhook("install", "podman", "--hooks-dir", "/etc/containers/oci/hooks.d")
    assert examine(ROOT, "--hooks-dir", "/etc/containers/oci/hooks.d").ids == []
    finding = examine(ROOT).only("hooks-dir-not-read")
    assert "are in /etc/containers/oci/hooks.d" in finding["problem"]
    follow(finding, ROOT)
    assert examine(ROOT).ids == []


def test_containers_conf_hides_the_drop_in(untouched, jobhook, share):
    jobhook("install", "podman")
    (file := share / "own.conf").write_text('[engine]\nhooks_dir = ["/a,\\"b"]\n')
    finding = examine(ROOT, env={"CONTAINERS_CONF": str(file)}).only("hooks-dir-not-read")
    assert finding["problem"].endswith('reads only /a,"b')
    assert f'"/etc/containers/jobhook/hooks.d" to hooks_dir under [engine] in {file}' in finding["remedy"]
    usual = podman.containers_conf(ROOT).read_text()
    file.write_text(usual + 'hooks_dir = ["/a,\\"b", "/etc/containers/jobhook/hooks.d"]\n')
    assert examine(ROOT, env={"CONTAINERS_CONF": str(file)}).ids == []


@pytest.mark.conda
def test_conda_s_podman_reads_under_its_own_prefix(untouched, jobhook):
    jobhook("install", "podman")
    finding = examine(ROOT).only("hooks-dir-not-read")
    assert f"--file {host.CONDA}/etc" in finding["remedy"]
    follow(finding, ROOT)
    assert examine(ROOT).ids == []
    assert f"{host.CONDA}/share/containers/oci/hooks.d," in ROOT.run("podman", "--help").stdout


@pytest.mark.parametrize("engine", ["podman", "containerd", "docker"])
def test_a_program_that_has_moved(untouched, share, engine):
    (old := share / "old").mkdir()
    (old / "jobhook-runtime").symlink_to("jobhook")
    ROOT.run(shutil.copy(PROGRAM, old), "install", engine)
    old.rename(share / "new")
    finding = examine(ROOT).only("program-moved")
    assert f"{old}/jobhook" in finding["problem"]
    follow(finding, ROOT)
    found = examine(ROOT)
    assert (found.ids, entry(found, engine)) == ([], "filter" if engine == "podman" else "wrapper")


def test_hooks_that_are_missing_or_malformed(untouched, jobhook):
    jobhook("install", "podman")
    hooks = Path("/etc/containers/jobhook/hooks.d")
    (hooks / "theirs.json").write_text("{")
    assert "theirs.json" in examine(ROOT).only("bad-engine-file")["problem"]
    (hooks / "theirs.json").unlink()
    (hooks / "jobhook-prestart.json").unlink()
    follow(examine(ROOT).only("hook-missing"), ROOT)
    (hooks / "jobhook-precreate.json").unlink()
    (hooks / "jobhook-prestart.json").rename(hooks / "by-hand.json")
    found = examine(ROOT)
    assert (found.ids, entry(found, "podman")) == ([], "hooks")
    assert ("sampled" if host.V2 else "memory figures go stale") in found["engines"]["podman"]["detail"]
    assert found.trial("podman").startswith("held")
    found = examine(TESTER)
    assert "sampled" in found["engines"]["podman"]["detail"]
    assert found.trial("podman").startswith("held")


def test_the_settings_that_a_definition_names_are_checked_too(untouched, jobhook, share):
    (file := share / "hooks.json").write_text("{}")
    jobhook("install", "podman", "--config", file)
    file.write_text('{"gracee": 1}')
    assert str(file) in examine(ROOT).only("bad-settings")["problem"]


def test_missing_pod_annotations(untouched):
    handler = '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]'
    CONTAINERD.parent.mkdir()
    CONTAINERD.write_text(
        f'version = 2\n{handler}\nruntime_type = "io.containerd.runc.v2"\npod_annotations = ["other.*"]\n'
        f'options.BinaryName = "{WRAPPER}"\n'
    )
    follow(examine(ROOT).only("no-pod-annotations"), ROOT)
    assert examine(ROOT).ids == []


def test_containerd_s_imports_count(untouched, jobhook, share):
    jobhook("install", "containerd", "--file", share / "imported.toml")
    CONTAINERD.parent.mkdir()
    CONTAINERD.write_text(f'version = 2\nimports = ["{share}/imported.toml"]\n')
    found = examine(ROOT)
    assert (found.ids, entry(found, "containerd")) == ([], "wrapper")
    assert found.trial("containerd").startswith("not-run: containerd is not running")
    jobhook.configure(runtime="/gone/runc")
    assert "/gone/runc" in examine(ROOT).only("runtime-missing")["problem"]


def test_an_import_that_later_overrides_or_disables_cri_is_named(untouched, jobhook):
    CONTAINERD.parent.mkdir()
    CONTAINERD.write_text(f'version = 2\nimports = ["{CONTAINERD.parent}/later*.toml"]\n')
    jobhook("install", "containerd")
    later = CONTAINERD.with_name("later.toml")
    later.write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
    assert f"{later} disables CRI" in examine(ROOT).only("not-in-force")["problem"]
    later.write_text(OVERRIDE)
    finding = examine(ROOT).only("not-in-force")
    assert f"imports {later}" in finding["problem"]
    follow(finding, ROOT)
    found = examine(ROOT)
    assert (found.ids, entry(found, "containerd")) == ([], "wrapper")


def test_cri_o_is_asked_what_it_runs(untouched, jobhook, share):
    (drop_ins := Path("/etc/crio/crio.conf.d")).mkdir(parents=True)
    (drop_ins / "10-runtime.conf").write_text('[crio.runtime]\ndefault_runtime = "runc"\n')
    jobhook("install", "cri-o")
    # CRI-O has no package here, so a script prints the settings that it would have started with.
    script = f'[ "$*" = "status config" ] && cat {share}/status'
    env = {"PATH": put_program(share, "crio", script) + host.PATH}
    shutil.copy(drop_ins / "10-runtime.conf", share / "status")
    assert "restart crio" in examine(ROOT, env=env).only("daemon-not-reloaded")["remedy"]
    shutil.copy(drop_ins / "zz-jobhook.conf", share / "status")
    found = examine(ROOT, env=env)
    assert (found.ids, entry(found, "cri-o"), found.trial("cri-o")[:7]) == ([], "wrapper", "not-run")
    assert "Trial containers cri-o not-run" in " ".join(ROOT.run(PROGRAM, "doctor", env=env).stdout.split())


def test_cri_o_s_hooks_directory_may_not_hold_precreate(untouched, jobhook, share):
    (drop_ins := Path("/etc/crio/crio.conf.d")).mkdir(parents=True)
    (drop_ins / "10-hooks.conf").write_text(f'[crio.runtime]\nhooks_dir = ["{share}"]\n')
    jobhook("install", "podman", "--hooks-dir", share)
    assert "precreate" in examine(ROOT).only("bad-engine-file")["problem"]
    (share / "jobhook-precreate.json").unlink()
    found = examine(ROOT)
    assert (found.ids, entry(found, "cri-o")) == ([], "hooks")


def write_image(directory, annotations):
    """An image of busybox, as podman's `dir:` reads it."""

    def blob(kind, content):
        digest = hashlib.sha256(content).hexdigest()
        (directory / digest).write_bytes(content)
        kind = f"application/vnd.oci.image.{kind}"
        return {"mediaType": kind, "digest": f"sha256:{digest}", "size": len(content)}

    directory.mkdir()
    ROOT.run("tar", "-C", host.rootfs(ROOT), "-cf", directory / "tar", "bin/busybox", "bin/sh")
    layer = blob("layer.v1.tar", (directory / "tar").read_bytes())
    config = {"os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}
    manifest = {"schemaVersion": 2, "config": blob("config.v1+json", json.dumps(config).encode())}
    manifest |= {"layers": [layer], "annotations": annotations}
    (directory / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.main
@ways("podman crun filter")
def test_image_annotations_are_found_exactly_where_an_image_can_name_a_job(engine, jobhook, share, cleanup):
    write_image(share / "image", {"io.jobhook.job": jobhook.job})
    image = engine("pull", "--quiet", f"dir:{share}/image").stdout.strip()
    cleanup.callback(engine, "rmi", image)
    engine.run("true", {"job": None}, image=image)
    can_name_a_job = bool(jobhook.runs())

    def images_and_pauses():
        return engine("images", "--all").stdout.count("\n"), host.pids_named("catatonit", "podman pause")

    before = images_and_pauses()
    found = examine(engine.user)
    expected = ["no-user-bus"] * ("no-manager" in engine.way)
    assert found.ids == expected + ["image-annotations"] * can_name_a_job
    assert "not known" not in found["engines"]["podman"]["detail"]
    assert images_and_pauses() == before
    jobhook.configure(allow=[])
    assert examine(engine.user).ids == expected
