"""What the tests of the packages are written with."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BUILD = Path(os.environ["JOBHOOK_BUILD"])
BUILDER = {"DEBFULLNAME": "Test Builder", "DEBEMAIL": "builder@jobhook.example"}
GLIBC = re.compile(r"lib[cm]\.so\.6|libdl\.so\.2|libpthread\.so\.0|ld-linux.*")


def run(*command, timeout=120, **options):
    """The output of a command, which must succeed."""
    words = ["timeout", str(timeout), *map(str, command)]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command} exited {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


def sandboxed(*command, **options):
    return run(SOURCE / "tests/sandbox", *command, **options)


def inside(root, script, **options):
    """Runs a shell script in the sandbox, with `root` as its root."""
    return sandboxed(HERE / "enter", root, "sh", "-ec", script, **options)


def unpack(tarball, directory):
    directory.mkdir(parents=True)
    run("tar", "-C", directory, "--strip-components=1", "-xf", tarball)
    return directory


def unpack_rpm(rpm, directory):
    directory.mkdir(parents=True)
    run("bash", "-c", 'set -o pipefail; rpm2archive - < "$0" | tar -xz', rpm, cwd=directory)
    return directory / "usr"


def programs(prefix):
    return [prefix / "bin/jobhook", *prefix.glob("lib*/**/*.so")]


def check_linking(prefix):
    """Only glibc is needed, and no directory is searched. Returns the latest minor version of it that is."""
    versions = []
    for program in programs(prefix):
        headers = run("objdump", "--private-headers", program)
        needed = [name for name in re.findall(r"NEEDED +(\S+)", headers) if not GLIBC.fullmatch(name)]
        lttng = [name for name in needed if name.startswith("liblttng-ctl.so.")]
        assert needed == lttng and len(lttng) == (program.name == "trace-lttng.so"), program
        assert not re.search("RUNPATH|RPATH|GLIBC_ABI", headers), program
        versions += map(int, re.findall(r"GLIBC_2\.(\d+)", headers))
    return max(versions)


def check_notices(prefix):
    doc = prefix / "share/doc/jobhook"
    listed = re.findall(r"^  (\S+) \d\S+$", (doc / "copyright").read_text(), re.MULTILINE)
    libraries = {"cli11", "fmtlib", "libtraceevent", "nghttp2", "nlohmann-json3", "spdlog", "tomlplusplus"}
    if b"libllhttp.so" not in (prefix / "bin/jobhook").read_bytes():
        libraries.add("node-undici")  # The source of llhttp.
    (runtime,) = set(listed) - libraries
    assert libraries < set(listed) and runtime.startswith("gcc")
    for name in listed:
        assert "Copyright" in (doc / "third-party" / name).read_text()


def check_licence_texts(prefix):
    doc = prefix / "share/doc/jobhook"
    assert "Apache License" in (doc / "LICENSE").read_text()
    for name in ("GPL-3", "LGPL-2.1"):
        assert "GENERAL PUBLIC LICENSE" in (doc / "third-party" / name).read_text()


def check_quickstart(output):
    words = " ".join(output.split())
    assert "Job quickstart: out of memory" in words
    assert "Step test lost `dd` (" in words or "Step test lost dd (pid" in words
    assert "Step test left 1 process running: sleep" in words


def add_busybox(root):
    for directory in ("bin", "etc", "tmp", "var/log"):
        (root / directory).mkdir(parents=True, exist_ok=True)
    shutil.copy("/bin/busybox", root / "bin")
    run("chroot", root, "/bin/busybox", "--install", "-s", "/bin")


def check_traced_job(root, prefix):
    script = f"""PATH="{prefix}/bin:$PATH"
        jobhook run --job alone --job-memory 32M --trace process -- dd if=/dev/zero of=/dev/null bs=64M count=1 || true
        jobhook report alone --json"""
    report = json.loads(inside(root, script))
    assert report["outcome"] == "out-of-memory"
    assert report["trace"]["events_written"] > 0
