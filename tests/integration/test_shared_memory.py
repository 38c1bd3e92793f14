"""A job's own /dev/shm, and segments."""

import os
from pathlib import Path

import pytest
from harness import MIB, host, ways

SIZE_OF_SHM = "echo $(( $(stat -f -c '%b * %S' /dev/shm) ))"
# A plain user can't mount, so with no engine's user namespace the directory has no size of its own.
MOUNTED = "root|podman"
# conda's podman can't start a container with --userns=auto here, even one with no job.
USER_FLAGS = ["--userns=keep-id", "--user=65534"] + ["--userns=auto:size=2000"] * (not host.CONDA)


@ways("container")
def test_only_the_job_s_containers_see_its_shared_memory(engine):
    engine.start("echo hello >/dev/shm/note; touch ready; sleep 600", {"job.shm": "8M"})
    engine.wait_for_file("ready")
    assert engine.run("cat /dev/shm/note").stdout == "hello\n"
    assert engine.run("ls /dev/shm", {"job": "stranger", "job.shm": "8M"}).stdout == ""
    assert not Path("/dev/shm/note").exists()


@ways(f"container {MOUNTED}")
def test_shared_memory_has_the_size_asked_for(engine):
    assert int(engine.run(SIZE_OF_SHM, {"job.shm": "8M"}).stdout) == 8 * MIB


@ways("container")
def test_segments_are_there_before_the_workload_starts(engine):
    keys = {"segment.Table": "2M", "segment.ring": "4096:posix"}
    result = engine.run("cd /dev/shm; stat -c '%n %s' Table ring; cmp -n 4096 ring /dev/zero", keys)
    assert result.stdout == f"Table {2 * MIB}\nring 4096\n"


@ways("container")
def test_shared_memory_is_gone_for_the_next_run_of_the_name(engine, jobhook):
    engine.run("echo old >/dev/shm/note", {"job.shm": "8M"})
    jobhook.ended()
    assert engine.run("ls /dev/shm", {"job.shm": "8M"}).stdout == ""


@ways("container")
def test_a_held_job_keeps_a_segment_between_steps(engine, jobhook):
    jobhook("create", jobhook.job, "--segment", "table=1M")
    engine.run("printf kept | dd of=/dev/shm/table conv=notrunc")
    assert engine.run("head -c 4 /dev/shm/table").stdout == "kept"
    jobhook("end", jobhook.job)


@ways("container")
def test_a_host_command_shares_memory_with_the_job_s_containers(engine, engine_for, jobhook, way):
    # Not left to the container: what rootless podman's hooks mount, only podman sees.
    jobhook("create", jobhook.job, "--job-shm=8M")
    engine.start("echo hello >/dev/shm/note; touch ready; sleep 600")
    engine.wait_for_file("ready")
    command = engine_for("host", way.user)
    assert command.run('cat "$JOBHOOK_SHM/note"').stdout == "hello\n"
    jobhook("end", jobhook.job)


@ways("container")
def test_a_segment_larger_than_job_shm_is_refused_with_both_sizes(engine, jobhook):
    result = engine.run("touch started", {"job.shm": "8M", "segment.big": "24M"}, status=None)
    jobhook.refused(result, "big", "24", "8")
    assert not (engine.share / "started").exists()


@ways("container")
def test_a_segment_larger_than_the_job_s_memory_is_refused(engine, jobhook):
    result = engine.run("touch started", {"job.memory": "48M", "segment.big": "200M"}, status=None)
    jobhook.refused(result, "200", "48")
    assert not (engine.share / "started").exists()


@ways("container")
def test_shared_memory_counts_against_the_job(engine, jobhook):
    script = "dd if=/dev/zero of=/dev/shm/fill bs=1M count=40; hog 40 600; exit 0"
    engine.run(script, {"job.shm": "48M", "job.memory": "64M"})
    assert jobhook.ended()["outcome"] == "out-of-memory"


@ways("podman rootless")
@pytest.mark.parametrize("flag", USER_FLAGS)
def test_rootless_containers_share_a_segment_whoever_they_run_as(engine, flag):
    engine.start(
        "printf first | dd of=/dev/shm/table conv=notrunc; touch ready; sleep 600", {"segment.table": "1M"}
    )
    engine.wait_for_file("ready")
    script = (
        "head -c 5 /dev/shm/table && printf again | dd of=/dev/shm/table conv=notrunc && touch /dev/shm/new"
    )
    # podman 4.3 maps no ids for --userns=auto with --rootfs.
    engine.import_image(host.rootfs(engine.user), "localhost/busybox")
    assert engine.run(script, flags=[flag], image="localhost/busybox").stdout == "first"
    assert engine.run("head -c 5 /dev/shm/table").stdout == "again"


@ways("container")
def test_a_job_that_asks_for_none_keeps_the_engine_s_shared_memory(engine):
    engine.start("touch /dev/shm/note ready; sleep 600")
    engine.wait_for_file("ready")
    assert engine.run("ls /dev/shm").stdout == ""


@ways("bare crun root")
def test_the_directory_has_the_containers_selinux_label_without_its_categories(engine):
    def label(spec):
        spec["linux"]["mountLabel"] = "system_u:object_r:container_file_t:s0:c1,c2"

    task = engine.start(keys={"job.shm": "8M", "segment.ring": "1M"}, edit=label)
    for path in "", "ring":
        found = os.getxattr(f"/proc/{task.pid}/root/dev/shm/{path}", "security.selinux")
        assert found == b"system_u:object_r:container_file_t:s0"
