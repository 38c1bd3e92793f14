"""What a command starts is held to its budget, or else the check fails."""

import pytest
from harness import MIB, PATIENCE, V2, alive, host, only_task, tasks, wait_for, ways
from harness.api import FLAGS, IMAGE, podman_with_image, write_pod
from harness.jobhook import PROGRAM


@pytest.fixture
def run(way, jobhook, share):
    def start(script, *options, **more):
        command = [PROGRAM, "run", "--job", jobhook.job, "--check", *options, "--", "sh", "-ec", script]
        return way.user.run(*command, cwd=share, timeout=3 * PATIENCE, **more)

    return start


@pytest.fixture
def podman(way, cleanup):
    podman_with_image(way.user)
    cleanup.callback(way.user.run, "podman", "rm", "--all", "--force", "--time=0", status=None)
    cleanup.callback(way.user.run, "podman", "pod", "rm", "--all", "--force", "--time=0")
    return lambda *arguments: way.user.run("podman", *arguments, timeout=3 * PATIENCE).stdout


@ways("host")
@pytest.mark.parametrize("builder", ["podman build", "buildah build"])
def test_a_builds_steps_count_against_the_budget(podman, run, jobhook, share, builder):
    build = f"{builder} --no-cache --network=none --security-opt=seccomp=unconfined ."
    (share / "Containerfile").write_text(f"FROM {IMAGE}\nRUN true\nRUN hog 100 1\n")
    run(build, "--memory=400M")
    assert jobhook.report()["memory"]["peak"] > 100 * MIB

    (share / "Containerfile").write_text(f"FROM {IMAGE}\nRUN hog 300 5\n")
    run(f"! {build}", "--memory=200M", status=3)
    report = jobhook.report()
    assert [kill["limit_level"] for kill in report["oom_kills"]] == ["job"] and report["escaped"] == []


@ways("host kernel")
def test_pods_get_kernel_limits_and_are_removed(podman, run, jobhook, share):
    write_pod(share)
    script = f"""
        podman kube play --network=none pod.yaml; podman pod create --name made --network=none
        podman run --pod made --name one {IMAGE} hog 400 600 || true
    """
    run(script, "--memory=300M", "--remove", status=3)
    report = jobhook.report()
    named = {task["name"]: task["enforcement"]["memory"] for task in tasks(report) if task["image"]}
    assert {"one", "played-app"} < named.keys() and set(named.values()) == {"kernel"}
    assert [kill["killed_by"] for kill in report["oom_kills"]] == ["kernel"]
    assert podman("ps", "-aq") + podman("pod", "ps", "-q") == ""


@ways("host root")
def test_a_pod_with_a_limit_keeps_it_and_the_report_says_that_it_was_sampled(podman, run, jobhook):
    podman("pod", "create", "--name=small", "--network=none", "--memory=64m")
    run(f"! podman run --pod small {IMAGE} hog 150 600", "--memory=1G", status=3)
    assert "The memory of 2 tasks was sampled" in jobhook("report", jobhook.job).stdout


@ways("host")
def test_a_later_run_can_start_a_podman_container_again(podman, run, jobhook):
    run(f"podman run -d {FLAGS} --name db {IMAGE} sleep 600")
    run("podman start db", "--remove")
    assert [task["name"] for task in tasks(jobhook.report())] == [None, "db"]
    assert (podman("ps", "-q"), podman("ps", "-a", "--format={{.Names}}").split()) == ("", ["db"])


@ways("host")
def test_a_container_that_podman_starts_without_the_hook_fails_the_check(podman, run, share):
    result = run(f"podman --hooks-dir {share} run --rm {FLAGS} --name db {IMAGE} sleep 3", status=1)
    assert "could not hold container db" in result.stderr and "jobhook install" in result.stderr


@ways("host")
def test_work_that_names_another_job_fails_the_check(podman, run):
    for script in (
        "jobhook run --job other -- true",
        f"podman run {FLAGS} --annotation io.jobhook.job=other {IMAGE} true",
    ):
        assert 'named another job, "other"' in run(script, status=1).stderr


@ways("host root")
def test_another_users_job_beneath_the_command_fails_the_check(run):
    script = "XDG_RUNTIME_DIR=/run/user/1000 jobhook run -- sleep 3"
    assert "a job of user 1000" in run(script, "--run-as=tester", status=1).stderr


@ways("host root")
def test_remove_leaves_a_pod_that_has_others_containers(podman, run):
    podman("pod", "create", "--name=shared", "--network=none")
    podman("create", "--pod=shared", "--name=theirs", IMAGE, "true")
    run(f"podman run --pod shared --name ours {IMAGE} true", "--remove")
    names = podman("ps", "--all", "--format={{.Names}}").split()
    assert "theirs" in names and "ours" not in names


@pytest.fixture
def leave(way, cleanup):
    """The start of a command line that runs its rest in another cgroup."""
    if V2:
        return "systemd-run --quiet --scope" + " --user" * bool(way.user.uid)
    group = host.make_limited_cgroup("elsewhere", "1G")
    cleanup.callback(host.remove_cgroup, "elsewhere")
    return f"""sh -c 'echo $$ > {group}/cgroup.procs; exec "$@"' -"""


@ways("host kernel")
def test_a_descendant_that_leaves_the_cgroup_fails_the_check_and_gets_no_advice(run, jobhook, leave):
    run(f"{leave} hog 150 3", "--memory=100M", status=1)
    (escape,) = jobhook.report()["escaped"]
    assert "left the job's cgroup" in escape["why"]
    assert "job.memory" not in jobhook("report", jobhook.job).stdout


@ways("host kernel")
def test_a_descendant_that_has_left_still_ends_with_the_job(run, jobhook, leave, share):
    run(
        f"{leave} hog 1 600 ready >/dev/null 2>&1 & echo $! > pid; until [ -e ready ]; do sleep 0.01; done",
        status=1,
    )
    wait_for(lambda: not alive(int(host.read(share / "pid"))), "the stray to die")
    run(f"exec {leave} sleep 600", "--time=5s" if host.EMULATED else "--time=1s", status=143)
    assert jobhook.report()["outcome"] == "timeout"


@ways("host")
def test_a_command_line_is_recorded_without_its_credentials(jobhook):
    jobhook.configure(record_commands=True)
    jobhook("run", "--job", jobhook.job, "--", "env", "API_TOKEN=hunter2", "true", "--password", "hunter2")
    assert only_task(jobhook.report())["argv"] == ["env", "API_TOKEN=***", "true", "--password", "***"]
    jobhook.configure(record_commands=False)
    jobhook("run", "--job", jobhook.job, "--", "true", "hunter2")
    assert only_task(jobhook.report())["argv"] is None
    assert not any("hunter2" in path.read_text() for path in jobhook.record_files())
