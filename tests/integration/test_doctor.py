"""What `doctor` says of the host and the settings. Each finding is caused, and then cured."""

import fcntl
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import MIB, OTHER, ROOT, host, wait_for, ways
from harness.doctor import examine_host, without_engines
from harness.host import TESTER
from harness.jobhook import PROGRAM, SETTINGS


@pytest.mark.ci
@ways("host -no-manager")
def test_a_real_job_proves_the_guarantees_and_leaves_nothing(jobhook, way, share):
    jobhook.configure(defaults={"job.on-oom": "kill-job"})
    (temporary := share / "tmp").mkdir()
    temporary.chmod(0o777)
    moved = shutil.copytree(host.STAGE / "prefix", share / "moved", symlinks=True) / "bin/jobhook"
    found = examine_host(way.user, program=moved, env={"TMPDIR": str(temporary)})

    assert (found["findings"], found["engines"]) == ([], {})
    assert found.level("memory") == way.enforcement
    assert found.level("pids") == found.level("cpus") == ("kernel" if "kernel" in way else "none")
    assert found.level("leftovers") == "killed"
    assert found.level("shared-memory") == ("tmpfs" if "root" in way else "directory")
    assert found.level("tracing") == ("yes" if "root" in way else "none")
    proof = found["proof"]
    assert proof["limit"] == 32 * MIB
    assert proof["oom_kill"]["killed_by"] == ("kernel" if "kernel" in way else "jobhook")
    assert proof["oom_kill"]["name"] == "jobhook-hog" or found.level("victim-names") == "best-effort"
    assert [leftover["name"] for leftover in proof["leftovers"]] == ["jobhook-stray"]
    assert host.pids_named("jobhook-hog", "jobhook-stray") == []
    assert list(temporary.iterdir()) == []
    assert not way.user.records.exists()


def test_the_text_gives_guarantees_proof_and_remedies():
    SETTINGS.write_text('{"grace\\u001b": 1}')
    text = ROOT.run(*without_engines(ROOT, PROGRAM, "doctor"), status=3).stdout
    words = " ".join(text.split())
    for part in ("Memory limits kernel", "The kernel killed jobhook-hog", "1 finding bad-settings", "Remedy:"):
        assert part in words
    assert "\x1b" not in text


@pytest.mark.parametrize("whole_group", [False, True])
def test_an_interrupted_doctor_leaves_nothing(share, whole_group):
    # The trial job can't get its cgroup while this lock is held.
    with open(ROOT.make_directory(ROOT.state / "locks") / "shared", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = without_engines(ROOT, PROGRAM, "doctor")
        doctor = ROOT.spawn(*command, env={"TMPDIR": str(share)}, start_new_session=True)
        wait_for(lambda: list(ROOT.state.glob("*/runs/jobhook-doctor-*")), "the trial to begin")
        (os.killpg if whole_group else os.kill)(doctor.pid, signal.SIGTERM)
    assert doctor.wait(host.PATIENCE) == -signal.SIGTERM
    assert list(share.iterdir()) == []
    assert host.pids_named("jobhook-hog", "jobhook-stray") == []


def test_a_draft_of_the_settings_does_not_cap_running_jobs(engine, share):
    task = engine.start()
    (draft := share / "draft.json").write_text('{"user_memory": "200M"}')
    ROOT.run(*without_engines(ROOT, PROGRAM, "doctor", "--config", draft))
    assert host.memory_limit_on(task.pid) is None


def test_inside_a_job_the_trial_is_not_held_against_that_job(jobhook):
    jobhook("run", "--job", jobhook.job, "--check", "--", *without_engines(ROOT, PROGRAM, "doctor"))
    assert [run["job"] for run in jobhook.json("list")] == [jobhook.job]


def test_a_mistake_in_the_settings_is_named_and_the_rest_is_still_checked(jobhook):
    jobhook.configure(user_memory="4 parsecs", retention=30)
    own = TESTER.make_directory(TESTER.home / ".config/jobhook") / "config.json"
    own.write_text('{\n"grace": }')
    found = examine_host(TESTER)
    assert found.ids == ["bad-settings"] * 3
    places = (f"{SETTINGS}: retention", f"{SETTINGS}: user_memory", f"{own} is not valid JSON (parse error at line 2")
    assert all(finding["problem"].startswith(place) for finding, place in zip(found["findings"], places))
    assert (found["settings"]["grace"], found.level("leftovers")) == ("1s", "killed")
    jobhook.configure(user_memory="4G", retention=None)
    own.write_text('{"user_memory": "1G"}')
    found = examine_host(TESTER)
    assert (found.ids, found["settings"]["user_memory"]) == ([], 1024 * MIB)


def test_records_that_cannot_be_written_are_found(jobhook, share):
    (share / "closed").mkdir(mode=0o755)
    jobhook.configure(records=str(share / "closed/records"))
    assert "Permission denied" in examine_host(TESTER).only("records-not-writable")["problem"]
    (share / "closed").chmod(0o777)
    assert examine_host(TESTER).ids == []
    assert list((share / "closed").iterdir()) == []


@pytest.mark.v1
def test_sampling_is_a_finding_only_where_the_settings_ask_for_more(jobhook, cleanup):
    jobhook.configure(require_kernel_limits=True)
    found = examine_host(TESTER)
    assert "cgroup_parent" in found.only("no-kernel-limits")["remedy"]
    assert found.level("memory") == "sampled"

    cleanup.callback(host.remove_cgroup, "/lent")
    for controller in ("memory", "cpu", "pids"):
        if controller == "pids":
            jobhook.configure(cgroup_parent="/lent")
            found = examine_host(TESTER)
            assert "job.pids" in found.only("controller-not-delegated")["problem"]
            assert [found.level(name) for name in ("memory", "pids", "cpus")] == ["kernel", "none", "kernel"]
        top = next(path for path in host.CGROUPS.iterdir() if controller in path.name.split(","))
        TESTER.make_directory(top / "lent")
    assert examine_host(TESTER).ids == []


def test_a_host_on_which_no_job_can_start_is_found(cleanup):
    OTHER.state.mkdir(exist_ok=True)
    cleanup.callback(os.chown, OTHER.state, OTHER.uid, OTHER.uid)
    os.chown(OTHER.state, 0, 0)
    found = examine_host(OTHER)
    assert str(OTHER.state) in found.only("trial-failed")["problem"]
    assert (found["proof"], found.level("memory")) == (None, "unknown")


def start_user_manager(cleanup, unit, settings):
    """Starts, or starts again, the other user's manager, with a drop-in for one of its units."""
    drop_in = Path(f"/run/systemd/system/{unit}.d/doctor.conf")
    if not drop_in.exists():
        drop_in.parent.mkdir(exist_ok=True)
        cleanup.callback(ROOT.run, "install", "-d", "-m700", "-o1001", "-g1001", "/run/user/1001")
        cleanup.callback(ROOT.run, "systemctl", "stop", "user-1001.slice", "user-runtime-dir@1001.service")
        cleanup.callback(drop_in.unlink)
    drop_in.write_text(settings)
    ROOT.run("systemctl", "daemon-reload")
    ROOT.run("systemctl", "restart", "user@1001.service")


@pytest.mark.ci
@pytest.mark.guest
def test_no_user_bus_and_then_a_controller_that_isn_t_delegated(cleanup):
    found = examine_host(OTHER)
    assert "loginctl enable-linger 1001" in found.only("no-user-bus")["remedy"]
    assert found.level("memory") == "sampled"

    start_user_manager(cleanup, "user@1001.service", "[Service]\nDelegate=\nDelegate=pids memory\n")
    found = examine_host(OTHER)
    assert "add cpu to Delegate=" in found.only("controller-not-delegated")["remedy"]
    assert [found.level(name) for name in ("memory", "pids", "cpus")] == ["kernel", "kernel", "none"]
    start_user_manager(cleanup, "user@1001.service", "[Service]\nDelegate=cpu\n")
    assert examine_host(OTHER).ids == []


@pytest.mark.guest
def test_without_the_memory_controller_limits_are_sampled(cleanup):
    start_user_manager(cleanup, "user-1001.slice", "[Slice]\nDisableControllers=memory\n")
    found = examine_host(OTHER)
    assert "the memory controller" in found.only("controller-not-delegated")["problem"]
    assert found.level("memory") == "sampled"
