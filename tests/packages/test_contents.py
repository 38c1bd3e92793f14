"""Quick checks of what CPack makes."""

import json
import re
import shutil
import tarfile
from pathlib import Path

from shipping import BUILD, SOURCE, inside, run, sandboxed, unpack

GLIBC = re.compile(r"lib[cm]\.so\.6|ld-linux.*")


def programs(prefix):
    return [prefix / "bin/jobhook", *prefix.glob("lib/**/*.so")]


def test_the_tarball_runs_two_containers_from_a_directory_with_spaces(tarball, scratch):
    prefix = unpack(tarball, scratch / "my tools/job hook")
    output = " ".join(sandboxed(SOURCE / "examples/quickstart", "--run", prefix / "bin/jobhook").split())
    assert "Job quickstart: out of memory" in output
    assert "Step test left 1 process running: sleep" in output


def test_the_tarball_runs_and_traces_a_job_where_there_is_only_glibc(tarball, scratch):
    unpack(tarball, scratch / "any where")
    for directory in ("bin", "etc", "var/log"):
        (scratch / directory).mkdir(parents=True)
    shutil.copy("/bin/busybox", scratch / "bin")
    run("chroot", scratch, "/bin/busybox", "--install", "-s", "/bin")
    libraries = re.findall(r"/\S+", run("ldd", "/usr/bin/awk"))
    run("cp", "-L", "--parents", *(path for path in libraries if GLIBC.fullmatch(Path(path).name)), scratch)
    script = """PATH="/any where/bin:$PATH"
        jobhook run --job alone --job-memory 32M --trace process -- dd if=/dev/zero of=/dev/null bs=64M count=1 || true
        jobhook report alone --json"""
    report = json.loads(inside(scratch, script))
    assert report["outcome"] == "out-of-memory"
    assert report["trace"]["events_written"] > 0


def test_the_programs_need_only_glibc_2_34_and_search_no_directory(tarball, scratch):
    for program in programs(unpack(tarball, scratch / "prefix")):
        headers = run("objdump", "--private-headers", program)
        needed = [name for name in re.findall(r"NEEDED +(\S+)", headers) if not GLIBC.fullmatch(name)]
        assert needed == ["liblttng-ctl.so.0"] * (program.name == "trace-lttng.so"), program
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 34, program
        assert not re.search("RUNPATH|RPATH|GLIBC_ABI", headers), program


def test_the_deb_depends_on_glibc_alone_and_suggests_lttng_s_library(deb):
    assert run("dpkg-deb", "--field", deb, "Depends") == "libc6 (>= 2.34)\n"
    assert "liblttng-ctl0" in run("dpkg-deb", "--field", deb, "Suggests")


def test_both_carry_the_notices_of_what_is_linked(deb, tarball, scratch):
    run("dpkg-deb", "--extract", deb, scratch / "deb")
    for prefix in (scratch / "deb/usr", unpack(tarball, scratch / "tarball")):
        doc = prefix / "share/doc/jobhook"
        listed = re.findall(r"^  (\S+) \d\S+$", (doc / "copyright").read_text(), re.MULTILINE)
        assert {"cli11", "fmtlib", "libtraceevent", "nlohmann-json3", "spdlog", "tomlplusplus"} < set(listed)
        for name in listed:
            assert "Copyright" in (doc / "third-party" / name).read_text()
    assert "Apache License" in (doc / "LICENSE").read_text()


def test_anyone_can_read_the_tarball_s_files_and_they_unpack_into_one_directory(tarball):
    with tarfile.open(tarball) as archive:
        members = [member for member in archive if not member.issym()]
    assert {member.mode for member in members} == {0o644, 0o755}
    assert {member.name.split("/")[0] for member in members} == {tarball.name.removesuffix(".tar.gz")}


def test_an_install_writes_nothing_outside_its_prefix(scratch):
    run("env", f"DESTDIR={scratch}", "cmake", "--install", BUILD, "--prefix", "/a prefix")
    assert [path.name for path in scratch.iterdir()] == ["a prefix"]
    assert (scratch / "a prefix/share/man/man1/jobhook.1").exists()
