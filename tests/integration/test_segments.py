"""Segments that annotations and `jobhook segment` make, with each back end."""

import os

import pytest
from harness import MIB, each_user, host, remains, wait_for, ways
from harness.engine import until
from segment_calls import (  # noqa: F401
    POOL_PAGES,
    SHARES_IPC,
    backend,
    each_backend,
    free_huge_pages,
    huge_pages,
    lines,
)

pytestmark = each_user


def listed(jobhook):
    return [
        (item["name"], item["size"], item["backend"]) for item in jobhook.json("segment", "list", jobhook.job)
    ]


@pytest.mark.ci
@ways(SHARES_IPC)
@each_backend
def test_an_annotation_s_segment_is_reserved_recorded_and_found_by_the_library(engine, jobhook, backend):
    task = engine.start(keys={"segment.table": f"12M:{backend}", "job.memory": "64M"})
    # Nothing has touched it yet.
    if backend == "hugetlb":
        assert free_huge_pages() == POOL_PAGES - 6
    assert lines(task.exec("segments open table show attach get")) == [f"{backend} {12 * MIB}", ""]
    task.remove()
    report = jobhook.ended()
    assert report["segments"] == [{"name": "table", "size": 12 * MIB, "backend": backend}]
    is_huge = backend == "hugetlb"
    assert (report["memory"]["peak_without_cache"] < 12 * MIB) == is_huge
    assert report["memory"]["hugetlb_peak"] == (12 * MIB if is_huge else None)
    assert ("12 MiB of huge pages" in " ".join(jobhook("report", jobhook.job).stdout.split())) == is_huge


@ways(SHARES_IPC)
@each_backend
def test_the_command_creates_lists_and_unlinks(engine, jobhook, backend):
    task = engine.start(keys={"job.ipc": "shared"})
    jobhook("segment", "create", jobhook.job, "table", "2M", "--backend", backend)
    assert lines(task.exec("segments open table show attach fill")) == [f"{backend} {2 * MIB}"]
    assert listed(jobhook) == [("table", 2 * MIB, backend)]
    jobhook("segment", "unlink", jobhook.job, "table")
    assert task.exec("ls /dev/shm; tail -n +2 /proc/sysvipc/shm").stdout == ""
    assert "has no segment" in jobhook("segment", "unlink", jobhook.job, "table", status=2).stderr


@ways("podman|bare filter crun rootless execs")
def test_a_plain_user_s_command_reaches_the_job_s_segments(engine, jobhook):
    task = engine.start(keys={"segment.first": "4K"})
    jobhook("segment", "create", jobhook.job, "second=1M")
    assert lines(task.exec("segments open second show create third 64 auto")) == [f"posix {MIB}"]
    jobhook("segment", "unlink", jobhook.job, "first")
    assert listed(jobhook) == [("second", MIB, "posix"), ("third", 64, "posix")]
    assert "second" in jobhook("segment", "list", jobhook.job).stdout


@ways("podman filter rootless")
def test_rootless_podman_has_system_v_segments(engine, jobhook):
    task = engine.start(keys={"segment.first": "4K:sysv"})
    jobhook("segment", "create", jobhook.job, "second", "1M:sysv")
    assert lines(task.exec("segments open first show open second show")) == ["sysv 4096", f"sysv {MIB}"]


def test_a_bad_request_is_refused_with_its_cause_and_changes_nothing(jobhook):
    jobhook("create", jobhook.job, "--job-memory=32M", "--job-shm=48M", "--segment=table=8M")
    causes = {
        "ring 0": "zero",
        "ring 99999999999999999999G": "99999999999999999999G",
        "ring": "no size",
        "a/b 1M": "slash",
        "table 1M": "already has",
        "ring 1M:tape": "tape",
        "ring 2M:hugetlb": "only root" if jobhook.user.uid else "vm.nr_hugepages",
        "ring 1M:sysv": "job.ipc=shared",
        "ring 30M": "job.memory",
        "ring 44M": "job.shm",
    }
    for words, cause in causes.items():
        assert cause in jobhook("segment", "create", jobhook.job, *words.split(), status=2).stderr
    assert "nowhere" in jobhook("segment", "list", "nowhere", status=2).stderr
    assert listed(jobhook) == [("table", 8 * MIB, "posix")]
    jobhook("end", jobhook.job)
    assert jobhook.ended()["oom_kills"] == []


def test_a_segment_that_does_not_fit_beside_the_workload_is_an_error_and_not_a_kill(engine, jobhook):
    task = engine.start_holding(40, {"job.memory": "64M", "job.shm": "60M"})
    assert "job.memory" in jobhook("segment", "create", jobhook.job, "ring", "32M", status=2).stderr
    assert host.alive(task.pid) and jobhook.report()["oom_kills"] == []


@ways("bare filter crun sampled")
def test_memory_that_was_taken_since_the_last_sample_leaves_no_room_for_a_segment(engine, jobhook):
    engine.start(f"{until('go')}; exec hog 40 600 holding", {"job.memory": "64M", "job.shm": "60M"})
    (watcher,) = host.watchers()
    with host.held_by_debugger(watcher):
        engine.signal("go")
        engine.wait_for_file("holding")
        assert "job.memory" in jobhook("segment", "create", jobhook.job, "ring", "32M", status=2).stderr


def test_a_job_whose_containers_share_nothing_takes_no_segment(engine, jobhook):
    engine.start()
    assert "job.shm" in jobhook("segment", "create", jobhook.job, "ring", "1M", status=2).stderr


@pytest.mark.ci
@pytest.mark.guest
@pytest.mark.usefixtures("huge_pages")
@ways("bare crun filter root")
def test_too_few_huge_pages_stop_the_container_from_starting(engine, jobhook):
    result = engine.run("true", {"segment.table": f"{2 * POOL_PAGES + 2}M:hugetlb"}, status=None)
    jobhook.refused(result, "too few huge pages", "vm.nr_hugepages")


@ways("podman crun filter")  # Whose exit code is known on any kernel.
@pytest.mark.parametrize("mebibytes", [2, 9])
def test_the_report_blames_dev_shm_for_a_failure_only_if_it_was_full(engine, jobhook, mebibytes):
    engine.run(
        f"dd if=/dev/zero of=/dev/shm/fill bs=1M count={mebibytes}; exit 1", {"job.shm": "8M"}, status=1
    )
    assert jobhook.ended()["memory"]["shm_peak"] == min(mebibytes, 8) * MIB
    text = " ".join(jobhook("report", jobhook.job).stdout.split())
    blame = f"was full, which is the likely cause of the failure: try {engine.spelled('job.shm')}=16M"
    assert (blame in text) == (mebibytes > 8)


def host_s_shared_memory():
    mounts = [line for line in host.read("/proc/self/mountinfo").splitlines() if "jobhook" in line]
    files = {name for name in os.listdir("/dev/shm") if not name.startswith("libpod")}
    return files, host.read("/proc/sysvipc/shm"), mounts, free_huge_pages()


def kill_and_check_for_leaks(engine, jobhook, keys, victims):
    before = host_s_shared_memory()
    script = "segments create own 4096 sysv create file 4096 posix; touch ready; exec sleep 600"
    task = engine.start(script, keys | {"segment.a": "1M", "segment.b": "1M:sysv"})
    engine.wait_for_file("ready")
    assert len(listed(jobhook)) == 4 + len(keys)
    host.kill_and_wait(*host.watchers() * ("watcher" in victims), *[task.pid] * ("container" in victims))
    jobhook("gc")
    if victims == "watcher":
        assert lines(task.exec("segments open b show")) == [f"sysv {MIB}"]
        host.kill_and_wait(task.pid)
    # The container has not been deleted, so no hook has helped.
    remains.wait_until_none()
    wait_for(lambda: host_s_shared_memory() == before, "the host's shared memory to be as it was")


@ways("bare|podman crun filter root|podman")
@pytest.mark.parametrize("victims", ["container", "watcher", "container and watcher"])
def test_sigkill_leaks_no_segment(engine, jobhook, victims):
    kill_and_check_for_leaks(engine, jobhook, {}, victims)


@pytest.mark.ci
@pytest.mark.guest
@pytest.mark.usefixtures("huge_pages")
@ways("bare crun filter root")
def test_sigkill_leaks_no_huge_page(engine, jobhook):
    kill_and_check_for_leaks(engine, jobhook, {"segment.huge": "4M:hugetlb"}, "container and watcher")
