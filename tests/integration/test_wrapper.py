"""jobhook-runtime stands in for runc or crun, also under Kubernetes."""

import json
import os
import signal
import subprocess

import pytest
from harness import MIB, PATIENCE, ROOT, host, ways
from harness.bare import write_bundle
from harness.jobhook import WRAPPER

pytestmark = pytest.mark.brief


@pytest.fixture
def runtime(jobhook, share):
    """Makes a script the runtime that the wrapper runs."""

    def install(script):
        (share / "runtime").write_text(f"#!/bin/bash\n{script}\n")
        (share / "runtime").chmod(0o755)
        jobhook.configure(runtime=str(share / "runtime"))

    return install


def in_kubernetes(namespace, kind="container"):
    extra = {"io.kubernetes.cri.sandbox-namespace": namespace, "io.kubernetes.cri.container-type": kind}
    return lambda spec: spec["annotations"].update(extra)


@pytest.mark.parametrize("command", ["create", "run"])
def test_arguments_descriptors_and_status_pass_unchanged(runtime, engine, jobhook, command):
    reader, writer = os.pipe()
    runtime(
        f"printf '%s\\0' \"$@\"; cat; echo extra >&{writer}; grep Seccomp: /proc/self/status >&2; exit 42"
    )
    bundle = write_bundle(ROOT, jobhook.job, engine.spec("c", "true", {}))
    arguments = [
        "--root",
        "/run/a b",
        "--log=run",
        command,
        "--bundle",
        str(bundle),
        "--preserve-fds",
        "1",
        "",
        "c",
    ]
    result = ROOT.run(WRAPPER, *arguments, input="input", pass_fds=[writer], status=42)
    os.close(writer)
    assert result.stdout.split("\0") == [*arguments, "input"]
    assert os.read(reader, 100) == b"extra\n"
    assert result.stderr in host.read("/proc/self/status")
    jobhook("end", jobhook.job, status=None)
    jobhook("gc")


def test_signals_reach_the_runtime(runtime, spawn):
    runtime("trap 'exit 9' USR1; echo ready; while :; do sleep 0.05; done")
    wrapper = spawn(WRAPPER, "events", "c", stdout=subprocess.PIPE)
    wrapper.stdout.readline()
    wrapper.send_signal(signal.SIGUSR1)
    assert wrapper.wait(PATIENCE) == 9


@ways("bare wrapper root")
def test_the_wrapper_answers_as_its_runtime_does(way):
    assert ROOT.run(WRAPPER, "--version").stdout == ROOT.run(way.runtime, "--version").stdout


def test_a_missing_runtime_is_named(jobhook):
    jobhook.configure(runtime="/missing/runc")
    jobhook.refused(ROOT.run(WRAPPER, "state", "c", status=None), "/missing/runc")


def test_a_bundle_with_no_job_is_not_rewritten(runtime, engine, jobhook):
    runtime("true")
    spec = engine.spec("c", "true", {"job": None})
    bundle = write_bundle(ROOT, jobhook.job, spec)
    ROOT.run(WRAPPER, "create", "c", cwd=bundle)
    assert json.loads(host.read(bundle / "config.json")) == spec


@ways("bare wrapper")
def test_a_bundle_can_be_run_again(engine, jobhook, way):
    name, bundle = engine.prepare("true", {"job.memory": "64M", "job.shm": "1M"})
    for _ in range(2):
        way.user.run(*engine.runtime, "run", "--bundle", bundle, name)
        jobhook.ended()
    assert len(jobhook.events("task_end")) == 2


@ways("ctr wrapper")
def test_containerd_shows_why_a_container_was_refused(engine, jobhook):
    result = engine.run("true", {"job.memory": "4096"}, status=1)
    jobhook.expect_error("4096")
    assert "did you mean 4096M?" in result.stderr


@ways("ctr")
def test_ctr_s_own_commands_keep_working(engine, jobhook):
    task = engine.start(keys={"job.memory": "64M"})
    for command in ("pause", "resume"):
        engine("task", command, task.name)
    assert str(task.pid) in engine("task", "ps", task.name).stdout.split()
    engine("task", "kill", "--signal=KILL", task.name)
    assert jobhook.ended()["oom_kills"] == []


@ways("bare root")
def test_kubernetes_namespaces_keep_jobs_of_one_name_apart(engine, jobhook):
    for namespace, limit in (("red", 64), ("blue", 128)):
        engine.start(keys={"job.memory": f"{limit}M"}, edit=in_kubernetes(namespace))
    runs = jobhook.json("list")
    assert sorted(run["memory"]["limit"] for run in runs) == [64 * MIB, 128 * MIB]
    assert len({run["job"] for run in runs}) == 2


@ways("bare root")
def test_a_pod_s_sandbox_container_is_no_task(engine, jobhook):
    engine.start(keys={"job.memory": "64M"}, edit=in_kubernetes("red", "sandbox"))
    assert jobhook.json("list") == []
