"""Quick checks of what CPack makes from an ordinary build."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import shipping
from shipping import BUILD, GLIBC, SOURCE, run, sandboxed, unpack_rpm

MAINTAINER = "Test Builder <builder@jobhook.example>"


def unpack_deb(deb, directory):
    directory.parent.mkdir(exist_ok=True)
    run("dpkg-deb", "--extract", deb, directory)
    return directory / "usr"


def cpack(generator, scratch, **environment):
    """As a builder of whom nothing is known but `environment`."""
    environment |= {"PATH": os.environ["PATH"], "GIT_DIR": str(scratch), "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["timeout", "120", "cpack", "-G", generator, "-B", scratch]
    return subprocess.run(command, cwd=BUILD, env=environment, capture_output=True, text=True)


def test_the_deb_s_files_run_two_containers_from_a_directory_with_spaces(deb, scratch):
    program = unpack_deb(deb, scratch / "my tools/job hook") / "bin/jobhook"
    shipping.check_quickstart(sandboxed(SOURCE / "examples/quickstart", "--run", program))


def test_the_rpm_s_files_run_and_trace_a_job_where_there_is_only_glibc(rpm, scratch):
    unpack_rpm(rpm, scratch / "any where")
    shipping.add_busybox(scratch)
    libraries = [
        path for path in re.findall(r"/\S+", run("ldd", "/usr/bin/awk")) if GLIBC.fullmatch(Path(path).name)
    ]
    run("cp", "-L", "--parents", *libraries, scratch)
    shipping.check_traced_job(scratch, "/any where/usr")


def test_the_deb_depends_on_the_glibc_that_it_needs_and_suggests_lttng_s_library(deb, scratch):
    needed = shipping.check_linking(unpack_deb(deb, scratch / "deb"))
    assert run("dpkg-deb", "--field", deb, "Depends") == f"libc6 (>= 2.{needed})\n"
    assert "liblttng-ctl" in run("dpkg-deb", "--field", deb, "Suggests")


def test_the_rpm_requires_only_a_shell_and_the_glibc_that_it_needs(rpm, scratch):
    needed = shipping.check_linking(unpack_rpm(rpm, scratch / "rpm"))
    requires = run("rpm", "--query", "--requires", rpm)
    names = {line.split("(")[0] for line in requires.splitlines()}
    assert {name for name in names if not GLIBC.fullmatch(name)} <= {
        "/bin/sh",
        "rpmlib",
        "rtld",
        "libjobhook.so.1",
    }
    assert f"(GLIBC_2.{needed})" in requires
    assert "lttng-tools" in run("rpm", "--query", "--suggests", rpm)


def test_the_rpm_has_fedora_s_layout_and_owns_no_directory_of_another_package(rpm, scratch):
    listing = run("rpm", "--query", "--queryformat", "[%{FILEMODES:perms} %{FILENAMES}\n]", rpm)
    modes = {path: mode for mode, path in (line.split(" ", 1) for line in listing.splitlines())}
    assert {
        "/usr/bin/jobhook-runtime",
        "/usr/lib/jobhook/slurm.so",
        "/usr/lib/jobhook/trace-builtin.so",
        "/usr/lib/systemd/system/jobhook-gc.timer",
        "/usr/lib/systemd/user/jobhook-gc.timer",
        "/usr/lib64/libjobhook.so.1",
        "/usr/lib64/pkgconfig/jobhook.pc",
        "/usr/share/man/man1/jobhook.1.gz",
    } < set(modes)
    assert [path for path in modes if "jobhook" not in path] == []
    assert set(modes.values()) == {"-rw-r--r--", "-rwxr-xr-x", "drwxr-xr-x", "lrwxrwxrwx"}
    # The imported targets check that their files exist.
    prefix = unpack_rpm(rpm, scratch / "rpm")
    (scratch / "CMakeLists.txt").write_text("project(user C)\nfind_package(jobhook REQUIRED)\n")
    run(
        "cmake",
        "-G",
        "Ninja",
        "-B",
        scratch / "build",
        f"-Djobhook_DIR={prefix}/lib64/cmake/jobhook",
        scratch,
    )


def test_both_carry_the_notices_of_what_is_linked(deb, rpm, scratch):
    shipping.check_notices(unpack_deb(deb, scratch / "deb"))
    shipping.check_notices(unpack_rpm(rpm, scratch / "rpm"))
    shipping.check_licence_texts(scratch / "rpm/usr")


def test_both_name_their_builder(deb, rpm):
    assert run("dpkg-deb", "--field", deb, "Maintainer") == MAINTAINER + "\n"
    names = run("rpm", "--query", "--queryformat", "%{VENDOR}\n[%{CHANGELOGNAME}\n]", rpm).splitlines()
    assert [name.split(" - ")[0] for name in names] == [MAINTAINER] * 2


def test_the_builder_s_name_can_come_from_git(scratch):
    (scratch / ".gitconfig").write_text("[user]\nname = From Git\nemail = git@jobhook.example\n")
    assert cpack("DEB", scratch, HOME=str(scratch)).returncode == 0
    assert (
        run("dpkg-deb", "--field", *scratch.glob("*.deb"), "Maintainer") == "From Git <git@jobhook.example>\n"
    )


@pytest.mark.parametrize("generator", ["DEB", "RPM"])
def test_no_package_is_made_for_an_unknown_builder(generator, scratch):
    result = cpack(generator, scratch)
    assert result.returncode != 0 and "DEBEMAIL" in result.stderr
    assert list(scratch.glob("jobhook*")) == []


def test_an_ordinary_build_makes_no_tarball(packages, scratch):
    assert {path.suffix for path in packages.glob("jobhook*")} == {".deb", ".rpm"}
    result = cpack("TGZ", scratch)
    assert result.returncode != 0 and "packaging/build-portable" in result.stderr
    assert list(scratch.glob("jobhook*")) == []


def test_an_install_writes_nothing_outside_its_prefix(scratch):
    run("env", f"DESTDIR={scratch}", "cmake", "--install", BUILD, "--prefix", "/a prefix")
    assert [path.name for path in scratch.iterdir()] == ["a prefix"]
    assert (scratch / "a prefix/share/man/man1/jobhook.1").exists()
