"""Bad input gets a quick refusal that names the cause, on standard error and in the log, and leaves nothing."""

import json

import pytest
from harness import MIB, alive, each_user, host, remains, tasks, ways
from harness.bare import write_bundle
from harness.jobhook import PROGRAM, SETTINGS, validator

pytestmark = each_user
DOCUMENTS = {
    "empty": ("", "empty"),
    "truncated": ('{"ociVersion": "1.0.2", "id": "a', "JSON"),
    "huge": ('{"id": "' + "a" * (80 * MIB) + '"}', "large"),
    "deep": ("[" * 200_000, "nest"),
    "not-an-object": ("[1]", "object"),
}
KEYS = [
    ("job.memory", "-1G", "negative"),
    ("job.memory", "99999999999999999999G", "too large"),
    ("job.memory", "4096", "did you mean 4096M?"),
    ("job.memory", "lots", "not a size"),
    ("job.memroy", "1G", "io.jobhook.job.memory"),
    ("job.time", "soon", "not a time"),
    ("job.on-oom", "panic", "kill-job"),
    ("step", "extern", "reserved"),
    ("job", "n" * 129, "128"),
    ("segment.../escape", "1M", "slash"),
]
NAMES = [
    "../../../escape",
    "..",
    "a/b",
    "-a--b.slice",
    "two\nlines",
    "naïve 名前",
    "%s{}\\x2d$(id)",
    "é" * 64,
    "-" * 128,
]


def assert_refused(jobhook, command, text, cause):
    result = jobhook(command, input=text, status=2)
    assert cause in result.stderr and result.stdout == ""
    assert cause in jobhook("log").stdout
    assert remains.find() == [] and jobhook.record_files() == []


@pytest.mark.parametrize("command", ["precreate", "prestart", "poststop"])
@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_broken_document_is_refused(jobhook, command, kind):
    assert_refused(jobhook, command, *DOCUMENTS[kind])


@pytest.mark.parametrize("pid", [None, 0, 1, -5, 4194303, "seven"])
def test_prestart_refuses_a_pid_that_can_t_be_a_container_s(engine, jobhook, pid):
    spec = engine.spec("c", "true", {"job.memory": "64M"})
    bundle = write_bundle(engine.user, jobhook.job, spec)
    state = {"ociVersion": "1.0.2", "id": "c", "status": "creating", "bundle": str(bundle)}
    state |= {"annotations": spec["annotations"]} | ({} if pid is None else {"pid": pid})
    assert_refused(jobhook, "prestart", json.dumps(state), "pid")


@pytest.mark.parametrize(("key", "value", "cause"), KEYS, ids=[cause for _, _, cause in KEYS])
def test_the_filter_refuses_a_bad_annotation(engine, jobhook, key, value, cause):
    assert_refused(jobhook, "precreate", json.dumps(engine.spec("c", "true", {key: value})), cause)


@ways("container")
def test_a_bad_annotation_stops_the_container_and_the_log_says_why(engine, jobhook):
    result = engine.run("touch started", {"job.memroy": "1G"}, status=None)
    jobhook.refused(result, "memroy")
    assert "io.jobhook.job.memory" in jobhook("log").stdout
    assert not (engine.share / "started").exists()


@ways("container")
def test_a_limit_with_no_job_is_refused_rather_than_ignored(engine, jobhook):
    jobhook.refused(engine.run("true", {"job": None, "job.memory": "64M"}, status=None), "io.jobhook.job")


@ways("")
@pytest.mark.parametrize("key", ["job.memory", "step.memory"])
def test_a_limit_that_differs_from_the_running_one_is_refused(engine, jobhook, key):
    first = engine.start(keys={"step": "s", key: "64M"})
    jobhook.refused(engine.run("true", {"step": "s", key: "128M"}, status=None), key, "64", "128")
    engine.run("true", {"step": "s", key: " 65536 kiB"})
    assert alive(first.pid)
    assert len(tasks(jobhook.report())) == 2


@ways("bare crun filter placed")
@pytest.mark.parametrize("name", NAMES, ids=range(len(NAMES)))
def test_any_name_works_and_stays_in_its_directory(engine, jobhook, way, name):
    task = engine.start(keys={"job": name, "step": name, "job.memory": "64M", "job.shm": "1M"})
    assert host.memory_limit_on(task.pid) == 64 * MIB
    top = "/user.slice/user-1000.slice/user@1000.service" * bool(way.user.uid) if host.V2 else "/memory"
    assert str(host.cgroup_of(task.pid)).startswith(f"{host.CGROUPS}{top}/jobhook")
    task.remove()
    report = jobhook.ended(name)
    assert (report["job"], report["steps"][0]["step"]) == (name, name)
    assert len(jobhook.record_files()) == 1
    assert "two\nlines" not in jobhook("list").stdout + jobhook("log").stdout


@ways("bare crun filter placed")
def test_names_that_escape_alike_are_different_jobs(engine, jobhook):
    for number, name in enumerate(["a/b", "a_b", "a b", "n" * 127 + "1", "n" * 127 + "2"]):
        task = engine.start(keys={"job": name, "job.memory": f"{64 + number}M"})
        assert host.memory_limit_on(task.pid) == (64 + number) * MIB


def test_a_mistake_in_the_settings_is_named(engine, jobhook):
    SETTINGS.write_text('{"user_memroy": "1G"}')
    result = engine.run("true", status=None)
    SETTINGS.unlink()
    jobhook.refused(result, "user_memroy", "user_memory", str(SETTINGS))


def test_the_schemas_accept_what_jobhook_accepts(engine, jobhook):
    jobhook.configure(allow=["join"], defaults={"job.pids": "500"}, user_memory="1G", retention="30d")
    keys = {
        "step": "s",
        "job.memory": "1.5g",
        "job.swap": "0",
        "job.time": "01:30:00",
        "segment.a": "1M:posix",
    }
    engine.run("true", keys)
    validator("settings").validate(jobhook.settings)
    validator("annotations").validate(engine.annotations(keys))
    assert not validator("annotations").is_valid(engine.annotations({"job.memroy": "1G"}))


@pytest.mark.sandbox
def test_huge_settings_and_baselines_get_a_clear_answer(jobhook, share):
    (share / "settings.json").write_text(json.dumps({f"key{number}": 1 for number in range(60_000)}))
    jobhook.refused(jobhook("--config", share / "settings.json", "list", status=None), "more than 1000 keys")
    (share / "baseline.json").write_text(json.dumps({"steps": [{"tasks": [{"name": "x" * 10}] * 2_500_000}]}))
    check = "prlimit", "--as=300000000", PROGRAM, "check", "job", "--baseline", share / "baseline.json"
    jobhook.refused(jobhook.user.run(*check, status=2), "is too large to read in the memory")
