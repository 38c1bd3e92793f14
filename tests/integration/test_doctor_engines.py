"""What `doctor` says of the engines. Each finding is caused, and then cured by its own remedy."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from harness import ROOT, host, ways
from harness.doctor import examine, follow
from harness.host import TESTER
from harness.jobhook import PROGRAM, WRAPPER

CONTAINERD = Path("/etc/containerd/config.toml")


@pytest.fixture
def untouched(jobhook, cleanup):
    """No engine is set up, whatever earlier tests did. With nothing allowed, images are no concern."""
    jobhook.configure(allow=[], runtime="runc")
    paths = [Path("/etc", name) for name in ("containerd", "docker", "crio", "containers/oci")]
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


@pytest.mark.sandbox
@pytest.mark.parametrize("user", [ROOT, TESTER], ids=lambda user: user.name)
def test_engines_of_which_none_is_set_up(untouched, user):
    follow(examine(user).only("not-set-up"), user)
    found = examine(ROOT, "--user", user.name)
    assert (found.ids, entry(found, "podman"), entry(found, "containerd")) == ([], "filter", "none")


@pytest.mark.sandbox
def test_a_hooks_directory_that_podman_does_not_read(untouched, jobhook):
    jobhook("install", "podman", "--hooks-dir", "/etc/containers/oci/hooks.d")
    assert examine(ROOT, "--hooks-dir", "/etc/containers/oci/hooks.d").ids == []
    finding = examine(ROOT).only("hooks-dir-not-read")
    assert "are in /etc/containers/oci/hooks.d" in finding["problem"]
    follow(finding, ROOT)
    assert examine(ROOT).ids == []


@pytest.mark.sandbox
def test_containers_conf_hides_the_drop_in(untouched, jobhook, share):
    jobhook("install", "podman")
    (file := share / "own.conf").write_text('[engine]\nhooks_dir = ["/a,\\"b"]\n')
    finding = examine(ROOT, env={"CONTAINERS_CONF": str(file)}).only("hooks-dir-not-read")
    assert finding["problem"].endswith('reads only /a,"b')
    assert f'"/etc/containers/jobhook/hooks.d" to hooks_dir under [engine] in {file}' in finding["remedy"]
    file.write_text('[engine]\nhooks_dir = ["/a,\\"b", "/etc/containers/jobhook/hooks.d"]\n')
    assert examine(ROOT, env={"CONTAINERS_CONF": str(file)}).ids == []


@pytest.mark.conda
def test_conda_s_podman_reads_under_its_own_prefix(untouched, jobhook):
    jobhook("install", "podman")
    finding = examine(ROOT).only("hooks-dir-not-read")
    assert f"--file {host.CONDA}/etc" in finding["remedy"]
    follow(finding, ROOT)
    assert examine(ROOT).ids == []
    drop_in = Path(host.CONDA, "etc/containers/containers.conf.d/zz-jobhook.conf")
    assert f'"{host.CONDA}/share/containers/oci/hooks.d"' in drop_in.read_text()


@pytest.mark.sandbox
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


@pytest.mark.sandbox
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
    assert "memory figures go stale" in found["engines"]["podman"]["detail"]
    assert "sampled" in examine(TESTER)["engines"]["podman"]["detail"]


@pytest.mark.sandbox
def test_the_settings_that_a_definition_names_are_checked_too(untouched, jobhook, share):
    (file := share / "hooks.json").write_text("{}")
    jobhook("install", "podman", "--config", file)
    file.write_text('{"gracee": 1}')
    assert str(file) in examine(ROOT).only("bad-settings")["problem"]


@pytest.mark.sandbox
def test_missing_pod_annotations(untouched):
    handler = '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]'
    CONTAINERD.parent.mkdir()
    CONTAINERD.write_text(
        f'version = 2\n{handler}\nruntime_type = "io.containerd.runc.v2"\npod_annotations = ["other.*"]\n'
        f'options.BinaryName = "{WRAPPER}"\n'
    )
    follow(examine(ROOT).only("no-pod-annotations"), ROOT)
    assert examine(ROOT).ids == []


@pytest.mark.sandbox
def test_containerd_s_imports_count(untouched, jobhook, share):
    jobhook("install", "containerd", "--file", share / "imported.toml")
    CONTAINERD.parent.mkdir()
    CONTAINERD.write_text(f'version = 2\nimports = ["{share}/imported.toml"]\n')
    found = examine(ROOT)
    assert (found.ids, entry(found, "containerd")) == ([], "wrapper")
    jobhook.configure(runtime="/gone/runc")
    assert "/gone/runc" in examine(ROOT).only("runtime-missing")["problem"]


@pytest.mark.sandbox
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


@pytest.mark.sandbox
@pytest.mark.main
@ways("podman crun filter")
def test_image_annotations_are_found_exactly_where_an_image_can_name_a_job(engine, jobhook, share, cleanup):
    write_image(share / "image", {"io.jobhook.job": jobhook.job})
    image = engine("pull", "--quiet", f"dir:{share}/image").stdout.strip()
    cleanup.callback(engine, "rmi", image)
    engine.run("true", {"job": None}, image=image)
    can_name_a_job = bool(jobhook.runs())

    before = engine("images", "--all").stdout.count("\n"), host.pids_named("catatonit", "podman pause")
    found = examine(engine.user)
    assert found.ids == ["image-annotations"] * can_name_a_job
    assert "not known" not in found["engines"]["podman"]["detail"]
    assert (engine("images", "--all").stdout.count("\n"), host.pids_named("catatonit", "podman pause")) == before
    jobhook.configure(allow=[])
    assert examine(engine.user).ids == []
