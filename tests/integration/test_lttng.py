"""Traces made by the real LTTng, read back with the real babeltrace2."""

import re
import shutil
import stat
from pathlib import Path

import pytest
from harness import MIB, ROOT, TESTER, host, wait_for, ways
from harness.engine import FOREVER, until
from harness.traces import BYSTANDER, JOB, LSEEK, Trace

pytestmark = pytest.mark.lttng
FILLER = 1003


def calls(count, mark=JOB):
    return f"calls {mark} {count} >/dev/null"


def offsets(*counts):
    return [offset for count in counts for offset in range(count)]


def programs(trace):
    return [Path(event["filename"]).name for event in trace.named("sched_process_exec")]


def sessions():
    return re.findall(r"jobhook[:-]\S+", ROOT.run("lttng", "--no-sessiond", "list", status=None).stdout)


def start_daemon():
    ROOT.run("systemctl", "start", "lttng-sessiond")
    wait_for(lambda: ROOT.run("lttng", "-n", "list", "-k", status=None).returncode == 0, "lttng-sessiond")


def held_namespaces():
    (tracer,) = host.pids_named("jobhook-trace")
    links = (str(fd.resolve()) for fd in Path(f"/proc/{tracer}/fd").iterdir())
    return [link for link in links if "pid:[" in link]


@pytest.fixture(autouse=True)
def lttng(jobhook):
    start_daemon()
    jobhook.configure(trace_backend="lttng", allow=["join", "trace"])
    yield
    wait_for(lambda: not sessions(), "the job's sessions to be destroyed")


@pytest.fixture
def trace(jobhook):
    """Runs `jobhook trace VERB` on the test's job."""
    return lambda verb, *words, **options: jobhook("trace", verb, jobhook.job, *words, **options)


@pytest.fixture
def bystander(engine, share):
    """A container of no job, which makes calls before, while and after the test's own does."""
    noise = f"{calls(50, BYSTANDER)}; echo >>noise; sleep 0.2"

    def await_noise():
        before = (share / "noise").stat().st_size
        wait_for(lambda: (share / "noise").stat().st_size > before + 1, "the bystander's calls")

    def start():
        (share / "noise").touch()
        engine.start(f"for i in $(seq 1000); do {noise}; done", {"job": None})
        return await_noise

    return start


@ways("bare|podman filter root")
def test_the_trace_has_each_of_the_jobs_events_and_none_of_a_bystanders(engine, jobhook, bystander):
    await_noise = bystander()
    task = engine.start(f"{calls(300)}; {calls(200)}; {until('go')}", {"trace": f"process {LSEEK}"})
    await_noise()
    assert len(sessions()) == 1
    engine.signal("go")
    task.wait()
    task.remove()
    result = jobhook.ended()["trace"]
    back = Trace(result["path"])
    assert back.offsets() == offsets(300, 200)
    assert programs(back).count("calls") == 2
    assert len({event["pid_ns"] for event in back.events}) == 1
    assert back.calls(BYSTANDER) == []
    assert (result["backend"], result["events_written"], result["events_lost"]) == ("lttng", None, 0)
    assert result["problem"] is None
    assert result["bytes"] == sum(f.stat().st_size for f in Path(result["path"]).rglob("*") if f.is_file())
    assert stat.S_IMODE(Path(result["path"]).stat().st_mode) == 0o700
    assert TESTER.run("babeltrace2", result["path"], status=None).returncode != 0
    assert sessions() == []


def test_a_later_step_is_recorded_too_and_may_add_events(engine, jobhook):
    first = engine.start(f"{until('go')}; {calls(30)}", {"trace": "process", "step": "first"})
    engine.run(calls(20), {"trace": "syscalls", "trace.flight": "sched", "step": "second"})
    engine.signal("go")
    first.wait()
    first.remove()
    result = jobhook.ended()["trace"]
    back = Trace(result["path"])
    steps = [event["pid_ns"] for event in back.calls()]
    assert sorted(map(steps.count, set(steps))) == [20, 30]
    assert back.named("sched_switch")
    assert result["problem"] is None


def test_a_bystander_that_inherits_an_ended_steps_namespace_is_not_recorded(engine, jobhook, bystander, trace):
    jobhook("create", jobhook.job)
    engine.run(calls(10), {"trace": "syscalls:*"})
    wait_for(lambda: not held_namespaces(), "the tracer to let go")
    bystander()()
    engine.run(calls(5))
    jobhook("end", jobhook.job)
    result = jobhook.ended()["trace"]
    back = Trace(result["path"])
    assert (back.offsets(), back.calls(BYSTANDER)) == (offsets(10, 5), [])
    assert result["problem"] is None


def test_an_ended_steps_namespace_is_kept_from_bystanders_while_another_runs(engine, jobhook, bystander, trace):
    engine.start(keys={"trace": LSEEK})
    engine.run(calls(10))
    bystander()()
    assert len(held_namespaces()) == 2
    back = Trace(trace("stop").stdout.strip())
    assert (back.offsets(), back.calls(BYSTANDER)) == (offsets(10), [])


def test_commands_decide_what_a_running_job_records(engine, jobhook, trace):
    task = engine.start()
    trace("enable", LSEEK)
    task.exec(calls(1))
    trace("start")
    task.exec(calls(2))
    assert Trace(trace("flush").stdout.strip()).offsets() == offsets(2)
    task.exec(calls(4))
    for pause, resume, count in [
        (["stop"], ["start"], 8),
        (["disable"], ["enable"], 16),
        (["disable", LSEEK], ["enable", LSEEK], 32),
    ]:
        trace(*pause)
        task.exec(calls(count))
        trace(*resume)
    task.exec(calls(64))
    task.remove()
    assert Trace(jobhook.ended()["trace"]["path"]).offsets() == offsets(2, 4, 64)


def test_a_channel_can_be_made_late_and_takes_contexts_until_it_records(engine, jobhook, trace):
    task = engine.start(keys={"trace": "signal:signal_deliver"})
    trace("channel", "late", "--mode", "overwrite", "--buffer", "64K")
    trace("context", "procname", "--channel", "late")
    trace("enable", LSEEK, "--channel", "late")
    assert "make a new channel" in trace("context", "tid", "--channel", "late", status=2).stderr
    task.exec(f"{calls(5000, FILLER)}; {calls(7)}")
    back = Trace(trace("snapshot").stdout.strip())
    assert 0 < len(back.calls(FILLER)) < 5000
    assert [(event["procname"], "tid" in event.fields) for event in back.calls()] == [("calls", False)] * 7
    status = jobhook.json("trace", "status", jobhook.job)
    assert status["channels"][1]["contexts"] == ["procname"]
    assert status["versions"]["lttng-modules"] == host.read("/sys/module/lttng_tracer/version").strip()
    assert Trace(status["path"]).calls() == []


def test_a_trace_that_never_started_can_be_read(engine, jobhook, trace):
    task = engine.start()
    trace("channel", "idle", "--mode", "overwrite")
    assert Trace(trace("snapshot").stdout.strip()).events == []
    task.remove()
    assert Trace(jobhook.ended()["trace"]["path"]).events == []


def test_an_oom_kill_saves_the_flight_recorder(engine, jobhook):
    engine.start(
        f"{calls(40)}; hog 200 0; {FOREVER}", {"trace.flight": f"process {LSEEK}", "job.memory": "48M"}
    )
    report = jobhook.report_when(lambda report: (report["trace"] or {}).get("snapshots"), "a snapshot")
    (snapshot,) = report["trace"]["snapshots"]
    back = Trace(snapshot["path"])
    assert (snapshot["reason"], back.offsets()) == ("out-of-memory", offsets(40))
    assert "hog" in programs(back)


def test_lost_events_are_counted(engine, jobhook, trace):
    task = engine.start()
    trace("channel", "tiny", "--buffer", "4K")
    trace("start", LSEEK, "--channel", "tiny")
    ROOT.run("systemctl", "freeze", "lttng-sessiond")
    try:
        task.exec(calls(2000))
    finally:
        ROOT.run("systemctl", "thaw", "lttng-sessiond")
    task.remove()
    result = jobhook.ended()["trace"]
    back = Trace(result["path"])
    assert result["events_lost"] == back.lost > 0
    # Each call is an entry and an exit. The runtime and the shell may add a few.
    assert 0 <= len(back.events) + back.lost - 2 * 2000 < 20


def test_recording_stops_at_the_size_cap(engine, jobhook, trace):
    jobhook.configure(trace_size="1M")
    task = engine.start(keys={"trace": LSEEK})
    task.exec(calls(20000, FILLER))
    jobhook.report_when(lambda report: "size cap" in (report["trace"]["problem"] or ""), "the cap")
    trace("start")
    task.exec(calls(10))
    task.remove()
    result = jobhook.ended()["trace"]
    assert MIB <= result["bytes"] < 3 * MIB
    # Searched as text, since parsing so many events takes minutes under emulation.
    text = ROOT.run("babeltrace2", result["path"]).stdout
    assert (f"fd = {FILLER}," in text, f"fd = {JOB}," in text) == (True, False)


def test_a_killed_tracer_leaves_the_job_whole_a_readable_trace_and_no_session(engine, jobhook):
    script = f"{calls(25)}; touch half; {until('go')}; {calls(25)}; touch done"
    task = engine.start(script, {"trace": LSEEK, "trace.flight": "process"})
    engine.wait_for_file("half")
    assert len(sessions()) == 2
    host.kill_and_wait(*host.pids_named("jobhook-trace"))
    wait_for(lambda: sessions() == [], "the sessions to go while the job runs on")
    engine.signal("go")
    engine.wait_for_file("done")
    task.remove()
    result = jobhook.ended()["trace"]
    assert "killed" in result["problem"]
    assert Trace(result["path"]).offsets() == offsets(25)
    assert sessions() == []


def test_a_job_outlives_the_daemon_and_its_report_says_that_the_trace_did_not(engine, jobhook):
    task = engine.start(f"{until('go')}; touch done", {"trace": LSEEK})
    ROOT.run("systemctl", "stop", "lttng-sessiond")
    engine.signal("go")
    engine.wait_for_file("done")
    task.remove()
    result = jobhook.ended()["trace"]
    assert "lttng-sessiond" in result["problem"]
    assert result["events_lost"] is None


def test_a_missing_daemon_or_missing_modules_are_refused_with_the_remedy(engine, jobhook, cleanup):
    ROOT.run("systemctl", "stop", "lttng-sessiond")
    jobhook.refused(engine.run("true", {"trace": "process"}, status=None), "systemctl start lttng-sessiond")
    extra = next(Path("/lib/modules").glob("*/extra"))
    cleanup.callback(ROOT.run, "systemctl", "stop", "lttng-sessiond")
    cleanup.callback(shutil.move, shutil.move(extra, extra.with_name("hidden")), extra)
    ROOT.run("sh", "-c", "rmmod $(awk '/^lttng/ {print $1}' /proc/modules)", status=None)
    ROOT.run("systemctl", "start", "lttng-sessiond")
    wait_for(lambda: ROOT.run("lttng", "-n", "list", status=None).returncode == 0, "lttng-sessiond")
    assert "install lttng-modules" in jobhook("trace", "status", status=2).stderr


def test_a_task_in_the_hosts_pid_namespace_is_refused(engine, jobhook):
    result = engine.run("true", {"trace": "process"}, status=None, pid_host=True)
    jobhook.refused(result, "pid namespace of its own")


def test_events_are_offered_by_their_tracefs_names_if_lttng_has_a_probe(jobhook):
    offered = set(jobhook.json("trace", "list"))
    assert {LSEEK, "sched:sched_switch", "raw_syscalls:sys_exit", "exceptions:page_fault_user"} <= offered
    assert "oom:mark_victim" in Path("/sys/kernel/tracing/available_events").read_text()
    assert "oom:mark_victim" not in offered
    assert "sched:sched_switch" in jobhook("trace", "list", "sched:sched_swich", status=2).stderr


def test_calibration_times_a_recorded_event_and_leaves_nothing(jobhook):
    assert jobhook.json("trace", "calibrate")["event"] == "signal:signal_generate"
    assert list(Path("/run").glob("jobhook-calibration*")) == []
