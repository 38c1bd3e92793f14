"""Each way to install, in a Debian root that has only what the manual asks for."""

import json
import re
import shutil

from shipping import HERE, SOURCE, inside, run, unpack

# The sandbox has no systemd, no network and no right to raise a limit.
PODMAN_SETTINGS = """
[containers]
netns = "none"
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
"""


def commands_of(page):
    lines = re.findall(r"^    (.*)", (SOURCE / page).read_text().replace("\\\n", ""), re.MULTILINE)
    return [line.replace("sudo ", "") for line in lines]


def packages_of(page):
    (line,) = (
        line for line in commands_of(page) if line.startswith("apt-get install --no-install-recommends")
    )
    return line.split()[3:]


def make_root(scratch, *packages):
    """With podman, the user `tester`, and busybox for an image. It uses this host's Debian mirrors."""
    root = scratch / "root"
    sources = run("apt-get", "indextargets", "--format", "deb $(REPO_URI) $(RELEASE) main", "Origin: Debian")
    (scratch / "sources.list").write_text(
        "".join({line + "\n" for line in sources.splitlines() if " bookworm" in line})
    )
    (scratch / "apt.conf").write_text(
        "".join(re.findall(r"(?m)^Acquire::https?::.*\n", run("apt-config", "dump")))
    )
    included = ",".join([*packages_of("docs/podman.md"), "busybox-static", *packages])
    options = [f"--include={included}", f"--aptopt={scratch}/apt.conf", "--dpkgopt=force-unsafe-io"]
    run("mmdebstrap", "--variant=apt", *options, "bookworm", root, scratch / "sources.list", timeout=1800)
    run("chroot", root, "useradd", "--create-home", "--uid=1000", "tester")
    (root / "etc/containers/containers.conf").write_text(PODMAN_SETTINGS)
    shutil.copy(HERE / "main-job", root / "usr/local/bin")
    return root


def check_main_job(root, user, path="/usr/local/bin"):
    script = f"""export PATH="{path}:$PATH" STORAGE_DRIVER=vfs
        install -d -m 700 -o tester /run/user/1000
        runuser -u {user} -- main-job"""
    report = json.loads(inside(root, script))
    assert (report["outcome"], report["memory"]["limit"]) == ("out-of-memory", 96 << 20)
    assert [step["step"] for step in report["steps"]] == ["db", "test"]
    assert [(kill["step"], kill["limit_level"]) for kill in report["oom_kills"]] == [("test", "job")]
    assert [process["name"] for process in report["steps"][1]["tasks"][0]["leftovers"]] == ["sleep"]


def test_lintian_finds_nothing_wrong_with_the_deb(deb):
    assert run("lintian", "--allow-root", "--fail-on", "error,warning", deb) == ""


def test_the_deb_installs_runs_the_main_job_and_is_purged_with_podman_s_hooks(deb, scratch):
    root = make_root(scratch, "man-db", "zsh", "bash-completion")
    shutil.copy(deb, root / "jobhook.deb")
    inside(root, "apt-get install --yes /jobhook.deb && ldconfig -p | grep libjobhook.so.1")
    inside(root, "man -w jobhook jobhook-runtime jobhook-settings jobhook-annotations jobhook_segment")
    inside(root, "zsh -fc 'autoload compinit; compinit -D; [[ $_comps[jobhook] ]]'")
    inside(root, "bash -c '. /usr/share/bash-completion/bash_completion; __load_completion jobhook'")
    timer = root / "etc/systemd/system/timers.target.wants/jobhook-gc.timer"
    assert timer.is_symlink()
    check_main_job(root, "root")
    check_main_job(root, "tester")

    inside(root, "apt-get purge --yes jobhook")
    assert not timer.is_symlink()
    assert [path for path in root.glob("etc/**/*jobhook*") if path.is_file()] == []


def test_a_plain_user_runs_the_main_job_from_the_tarball_in_their_home(tarball, scratch):
    root = make_root(scratch, "man-db")
    unpack(tarball, root / "home/tester/my tools")
    inside(root, "chown -R tester /home/tester; PATH='/home/tester/my tools/bin':$PATH man -w jobhook")
    check_main_job(root, "tester", "/home/tester/my tools/bin")
    check_main_job(root, "root", "/home/tester/my tools/bin")


def test_a_clone_builds_installs_and_packs_as_the_manual_says(scratch):
    root = make_root(scratch, *packages_of("README.md"))
    run("git", "-c", "safe.directory=*", "clone", "--quiet", SOURCE, root / "clone")
    build = [line for line in commands_of("README.md") if line.startswith("cmake")]
    inside(root, "\n".join(["cd /clone", *build]), timeout=3600)
    run("chroot", root, "apt-get", "update", timeout=600)
    run(
        "chroot",
        root,
        "apt-get",
        "install",
        "-y",
        "--no-install-recommends",
        *packages_of("docs/install.md"),
        timeout=600,
    )
    inside(root, "cd /clone/build && cpack && ls jobhook_*.deb jobhook-*.tar.gz")
    shutil.rmtree(root / "clone")
    check_main_job(root, "root")
    check_main_job(root, "tester")
