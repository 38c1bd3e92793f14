"""Pods under a real kubelet."""

import json
import re
import urllib.request

import pytest
import yaml
from harness import MIB, V2, guides, host, tasks, wait_for
from harness.kubernetes import ENV, IMAGE, NODE, Pod, container, kubectl, start_cluster
from harness.matrix import Way

pytestmark = pytest.mark.kubernetes
ENDED = "Succeeded", "Failed"
IDLE = "trap exit TERM; sleep 600 & wait"


@pytest.fixture
def way():
    return Way("ctr", "runc", "wrapper", host.ROOT)


@pytest.fixture
def pod(jobhook, cleanup):
    start_cluster()
    job, jobhook.job = jobhook.job, f"default/{jobhook.job}"

    def create(*containers, keys=None, name="one", **spec):
        made = Pod(f"{job}-{name}", {"job": job} | (keys or {}), list(containers), **spec)
        cleanup.callback(made.delete)
        return made

    return create


def by_name(report):
    return {task["name"]: task for task in tasks(report)}


def test_a_pod_is_one_run_and_a_containers_own_limit_is_named(pod, jobhook):
    main = container("main", "exec hog 64 600", resources={"limits": {"memory": "32Mi"}})
    made = pod(main, container("side", "sleep 4"), initContainers=[container("init", "true")])
    end = made.wait_for(*ENDED)["containerStatuses"][0]["state"]["terminated"]
    # With or without a job, systemd may remove the scope before containerd has read the kill's count.
    assert end["exitCode"] == 137 and end["reason"] in ("OOMKilled", *["Error"] * host.SYSTEMD)
    report = jobhook.ended()
    assert len(jobhook.runs()) == 1 and report["outcome"] == "out-of-memory"
    assert {name: task["pod"] for name, task in by_name(report).items()} == dict.fromkeys(
        ["init", "main", "side"], made.name
    )
    assert {kill["limit_level"] for kill in report["oom_kills"]} == {"container"}
    assert "resources.limits.memory" in jobhook("report", jobhook.job).stdout


def test_the_limit_of_a_pods_only_container_is_its_own_though_the_pod_has_the_same(pod, jobhook):
    pod(container("main", "exec hog 64 600", resources={"limits": {"memory": "32Mi"}})).wait_for(*ENDED)
    (kill,) = jobhook.ended()["oom_kills"]
    assert (kill["limit_level"], kill["limit"]) == ("container", 32 * MIB)
    # A container with no limit gets its pod's, and a runtime can't tell the two apart.
    assert "spec.resources.limits.memory" in jobhook("report", jobhook.job).stdout


@pytest.mark.guest  # A kubelet gives a pod a limit of its own only on cgroup v2.
def test_pods_of_one_template_each_have_a_job_and_a_budget(pod, jobhook, cleanup):
    main = container("main", "exec hog 70 5")
    pods = [Pod(f"worker-{name}", {"job.memory": "100M"}, [main]) for name in "ab"]
    for made in pods:
        cleanup.callback(made.delete)
    assert [made.wait_for(*ENDED)["phase"] for made in pods] == ["Succeeded"] * 2
    assert [jobhook.ended(f"default/{made.name}")["memory"]["limit"] for made in pods] == [100 * MIB] * 2


def test_a_pods_own_limit_stays_outside_and_the_advice_names_it(pod, jobhook):
    containers = container("side", IDLE), container("main", "exec hog 100 600")
    made = pod(*containers, resources={"limits": {"memory": "64Mi"}})
    made.wait_for_text('"exitCode": 137')
    made.delete()
    assert [kill["limit_level"] for kill in jobhook.ended()["oom_kills"]] == ["outside"]
    assert "spec.resources.limits.memory" in jobhook("report", jobhook.job).stdout


def test_a_pod_that_succeeded_is_completed_though_its_sidecar_was_terminated(pod, jobhook):
    side = container("side", "trap 'exit 143' TERM; sleep 600 & wait", restartPolicy="Always")
    status = pod(container("main", "sleep 2"), initContainers=[side]).wait_for(*ENDED)
    report = jobhook.ended()
    assert status["phase"] == "Succeeded"
    # Before Linux 6.15 only a parent learns a container's exit code for certain.
    codes = {name: task["exit_code"] for name, task in by_name(report).items()}
    assert codes == {"side": 143, "main": 0} or host.KERNEL < (6, 15)
    assert report["outcome"] == ("unknown" if None in codes.values() else "completed")


def test_a_containers_limit_is_what_the_job_asked_for(pod, jobhook):
    pod(container("main", "hog 100 2", resources={"limits": {"memory": "1Gi"}})).wait_for(*ENDED)
    assert tasks(jobhook.ended())[0]["memory"]["limit"] == 1024 * MIB
    assert re.search(
        r"most of its 1.0 GiB limit unused.* for resources.limits.memory: 1\d\dMi", jobhook.text()
    )
    assert "no memory limit" not in jobhook.text()
    assert [job["memory"]["asked"] for job in jobhook.json("usage")] == [1024 * MIB]


def test_files_that_an_earlier_try_left_in_a_volume_are_blamed(pod, jobhook):
    script = "[ -e /v/file ] || { dd if=/dev/zero of=/v/file bs=1M count=100; exit 1; }; hog 60 600; exit 0"
    mounts = [{"name": "v", "mountPath": "/v"}]
    main = container("main", script, resources={"limits": {"memory": "128Mi"}}, volumeMounts=mounts)
    pod(main, volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}], restartPolicy="OnFailure")
    wait_for(jobhook.runs, "the first try", 3 * host.PATIENCE)
    kills = wait_for(lambda: jobhook.report()["oom_kills"], "the second try", 3 * host.PATIENCE)
    assert kills[0]["shared_memory"] >= 100 * MIB
    assert "Next time: - Files in a tmpfs count as memory" in jobhook.text()


def test_shared_memory_lasts_from_an_init_container_to_the_others(pod):
    init = container("init", "echo hello > /dev/shm/x")
    made = pod(container("main", "grep hello /dev/shm/x"), keys={"job.shm": "8M"}, initContainers=[init])
    assert made.wait_for(*ENDED)["phase"] == "Succeeded"


def test_a_volume_at_dev_shm_is_not_replaced(pod, jobhook):
    jobhook.expect_error("volume at /dev/shm")
    main = container("main", "true", volumeMounts=[{"name": "shm", "mountPath": "/dev/shm"}])
    made = pod(main, keys={"job.shm": "8M"}, volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}])
    made.wait_for_text("volume at /dev/shm")


def test_a_mistake_shows_in_the_pods_status(pod, jobhook):
    jobhook.expect_error("memroy")
    pod(container("main", "true"), keys={"container.main.step.memroy": "8M"}).wait_for_text("did you mean")


@pytest.mark.parametrize(
    "script", [IDLE.replace("exit", "'exit 1'"), "exit 1"], ids=["running", "between restarts"]
)
def test_the_deadline_is_the_pods_and_its_status_says_why_it_cannot_restart(pod, jobhook, script):
    jobhook.expect_error("time limit")
    made = pod(container("main", script), keys={"job.time": "3s"}, restartPolicy="OnFailure")
    made.wait_for_text("reached its time limit")
    assert [run["outcome"] for run in jobhook.runs()] == ["timeout"]


def test_one_container_can_have_a_step_and_a_limit_of_its_own(pod, jobhook):
    keys = {
        "step": "rest",
        "container.db.step": "db",
        "container.db.step.memory": "48M",
        "container.db.rank": "7",
    }
    pod(container("db", "exec hog 100 600"), container("test", "hog 100 0"), keys=keys).wait_for(*ENDED)
    report = jobhook.ended()
    assert {(kill["step"], kill["limit_level"]) for kill in report["oom_kills"]} == {("db", "step")}
    db, test = tasks(report)
    assert (db["rank"], test["rank"]) == ("7", None)
    # Before Linux 6.15 only a parent learns a container's exit code for certain.
    unknown = [None] * (host.KERNEL < (6, 15))
    assert db["exit_code"] in [137, *unknown] and test["exit_code"] in [0, *unknown]


def test_cpu_requests_weigh_as_they_do_with_no_job(pod, jobhook):
    asked = {"small": "100m", "medium": "200m", "large": "600m"}
    containers = [container(name, IDLE, resources={"requests": {"cpu": cpu}}) for name, cpu in asked.items()]
    pod(*containers, keys={"container.small.step": "both", "container.medium.step": "both"}).wait_for(
        "Running"
    )
    report = jobhook.report_when(lambda report: len(tasks(report)) == 3, "all to start")
    leaves = {name: host.cgroup_of(task["pid"], "cpu") for name, task in by_name(report).items()}

    def weight(group):
        return int(host.read(group / ("cpu.weight" if V2 else "cpu.shares")))

    def share_of_job(group):
        if group.name.split("-")[-1].startswith("job_"):
            return 1
        siblings = sum(weight(other) for other in group.parent.iterdir() if other.is_dir())
        return weight(group) / siblings * share_of_job(group.parent)

    total = sum(map(weight, leaves.values()))
    wanted = {name: weight(leaf) / total for name, leaf in leaves.items()}
    assert wanted["large"] > 2 * wanted["medium"]
    wait_for(lambda: {name: share_of_job(leaf) for name, leaf in leaves.items()} == pytest.approx(wanted))


def test_a_second_pod_is_sampled_and_the_report_says_so(pod, jobhook):
    first = pod(container("main", IDLE), keys={"job.memory": "96M"})
    first.wait_for("Running")
    second = pod(container("main", "exec hog 200 600"), name="two")
    second.wait_for(*ENDED)
    first.delete()
    assert [task["enforcement"]["memory"] for task in tasks(jobhook.ended())] == ["kernel", "sampled"]
    assert f"Pod {second.name} could not share" in " ".join(jobhook("report", jobhook.job).stdout.split())


def test_the_daemonset_installs_publishes_and_gives_a_report_to_kubectl(pod, jobhook, cleanup):
    pod(container("main", "exec hog 64 600"), keys={"job.memory": "32M"}).wait_for(*ENDED)
    jobhook.ended()
    example = host.STAGE / "examples/kubernetes/daemonset.yaml"
    kubectl("create", "--dry-run=server", "-f", example)
    # This cluster has no controller to make the pod.
    spec = yaml.safe_load(example.read_text())["spec"]["template"]["spec"]
    for each in spec["initContainers"] + spec["containers"]:
        each |= {"image": IMAGE, "imagePullPolicy": "Never"}
    agent = Pod("jobhook", {}, spec.pop("containers"), **spec)
    cleanup.callback(agent.delete)
    agent.wait_for("Running")
    command = ["nsenter", "-t", "1", "-m", "/usr/local/bin/jobhook", "report", jobhook.job]
    report = kubectl("exec", "jobhook", "--", *command).stdout
    assert "out of memory" in report and report == jobhook("report", jobhook.job).stdout

    def metrics():
        try:
            return urllib.request.urlopen("http://127.0.0.1:9717/metrics.txt").read().decode()
        except OSError:
            return ""

    assert f'job_name="{jobhook.job}",uid="0",outcome="out-of-memory"' in wait_for(metrics, "the metrics")


def test_the_guide(pod, jobhook, share):
    def for_this_cluster(text):
        # It has no scheduler, pod network or registry.
        manifest = yaml.safe_load(text)
        manifest["spec"] |= {"nodeName": NODE, "hostNetwork": True}
        manifest["spec"]["containers"][0] |= {"image": IMAGE, "imagePullPolicy": "Never"}
        return json.dumps(manifest)

    done = ["sudo systemctl restart containerd"]
    guides.follow("kubernetes.md", host.ROOT, share, done=done, edit=for_this_cluster, env=ENV)
    assert [kill["step"] for kill in jobhook.report("default/ci-42")["oom_kills"]] == ["test"]
